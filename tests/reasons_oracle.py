"""What the contract says of `Reasons`, checked on raw records with none of the product's code."""

import pytest

from muse_jobs import Reasons
from tests.support import haversine_km


def stated(message, field):
    return getattr(message, field) if message.HasField(field) else None


def assert_true_of(reasons, seeker, ad):
    distance, limit = reasons.distance, seeker.get("max_distance_km")
    here, there = ((each.get("latitude"), each.get("longitude")) for each in (seeker, ad))
    km = None if None in here + there else haversine_km(seeker, ad)
    assert stated(distance, "km") == (None if km is None else pytest.approx(km, 1e-7, 1e-9))
    assert (stated(distance, "max_km"), distance.remote) == (limit, ad.get("remote") is True)
    if ad.get("remote"):
        assert distance.verdict == Reasons.MET
    elif km is None or limit is None:
        assert distance.verdict == Reasons.UNKNOWN
    elif abs(km - limit) > 1e-9 or here == there:
        assert distance.verdict == (Reasons.MISSED if km > limit else Reasons.MET)

    wage, wages = reasons.wage, (ad.get("wage"), seeker.get("wage"))
    assert (stated(wage, "offered"), stated(wage, "wanted")) == wages
    assert wage.verdict == verdict(None if None in wages else wages[0] >= wages[1])

    contract, offered, wanted = reasons.contract, ad.get("contract"), seeker.get("contracts") or []
    assert (contract.offered or None, set(contract.wanted)) == (offered, set(wanted))
    assert contract.verdict == verdict(offered in wanted if offered and wanted else None)

    for name in ("skills", "licences"):
        said, asked, held = getattr(reasons, name), *(set(r.get(name) or ()) for r in (ad, seeker))
        assert sorted(said.asked) == sorted(asked)
        assert sorted(said.in_common) == sorted(asked & held)
        assert sorted(said.lacking) == sorted(asked - held if held else ())
        assert said.verdict == verdict(asked <= held if asked and held else None)


def verdict(holds):
    return {True: Reasons.MET, False: Reasons.MISSED, None: Reasons.UNKNOWN}[holds]
