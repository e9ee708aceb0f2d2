"""What the contract says of `Reasons`, checked on raw records with none of the product's code."""

import pytest

from muse_jobs import Reasons
from tests.support import haversine_km, plain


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
    assert (contract.offered or None, contract.wanted) == (offered, once_each(wanted))
    is_wanted = plain(offered) in map(plain, wanted) if offered and wanted else None
    assert contract.verdict == verdict(is_wanted)

    for name in ("skills", "licences"):
        said, asked = getattr(reasons, name), once_each(ad.get(name) or [])
        held = [plain(item) for item in seeker.get(name) or ()]
        lacking = [item for item in asked if plain(item) not in held]
        assert said.asked == asked
        assert said.in_common == [item for item in asked if item not in lacking]
        assert said.lacking == (lacking if held else [])
        assert said.verdict == verdict(not lacking if asked and held else None)


def once_each(items):
    return [item for n, item in enumerate(items) if plain(item) not in map(plain, items[:n])]


def verdict(holds):
    return {True: Reasons.MET, False: Reasons.MISSED, None: Reasons.UNKNOWN}[holds]
