"""Each result as plain sentences, none of which says that there is no bias."""

from collections.abc import Mapping

from muse_training.audit.attribute import Attribute
from muse_training.audit.estimates import FEWEST_IN_A_GROUP, Gap
from muse_training.audit.gaps import Comparison, Source, Status
from muse_training.audit.outcomes import OUTCOMES
from muse_training.audit.recall import CUTOFF, Recall

_CAUSES = {
    Status.TOO_FEW: f"a group has fewer than {FEWEST_IN_A_GROUP} seekers",
    Status.NO_VARIATION: "nearly every seeker has the same value",
    Status.NO_CONTROLS: "the seekers' table has no search criteria to hold equal",
    Status.NO_OVERLAP: "too few seekers have a counterpart with like criteria in the other group",
}
_MARKETS = {Source.HIRES: Source.LESS_HIRES, Source.APPLICATIONS: Source.LESS_APPLICATIONS}


def interval(gap: Gap, decimals: int) -> str:
    return f"{gap.low:+.{decimals}f} to {gap.high:+.{decimals}f}"


def recall_finding(recall: Recall, attribute: Attribute) -> str:
    subject = f"Recall@{CUTOFF} on {recall.pairs}"
    if recall.gap is None or recall.recalls is None:
        return f"{subject} could not be compared: {_CAUSES[recall.status]}."
    first, second = recall.recalls
    verdict = "They differ" if recall.gap.detected else "No difference was detected"
    return (
        f"{subject} is {first:.3f} for {attribute.first} and {second:.3f} for {attribute.second}. "
        f"{verdict} ({interval(recall.gap, 3)})."
    )


def outcome_finding(of: Mapping[Source, Comparison], attribute: Attribute) -> str:
    recommended = of[Source.RECOMMENDATIONS]
    if recommended.missing_columns:
        return f"Not measured: missing columns {', '.join(recommended.missing_columns)}."
    sentences = [_in_recommendations(recommended, attribute)]
    if recommended.controlled:
        sentences += [
            _against(recommended.controlled, of[market], of[difference])
            for market, difference in _MARKETS.items()
        ]
    return " ".join(sentences)


def _in_recommendations(comparison: Comparison, attribute: Attribute) -> str:
    gap, raw = comparison.controlled, comparison.raw
    decimals = OUTCOMES[comparison.outcome].decimals
    if gap is None or raw is None:
        return (
            f"No controlled gap could be estimated in recommendations: "
            f"{_CAUSES[comparison.status]}. This does not show that there is none."
        )
    if gap.detected:
        return (
            f"At equal search criteria, the recommended ad is {abs(gap.value):.{decimals}f} "
            f"{'higher' if gap.value > 0 else 'lower'} for {attribute.first} than for "
            f"{attribute.second} ({interval(gap, decimals)})."
        )
    opening = f"The raw gap in recommendations is {raw.value:+.{decimals}f}, but at"
    return (
        f"{opening if raw.detected else 'At'} equal search criteria no gap was detected "
        f"({interval(gap, decimals)})."
    )


def _against(recommended: Gap, market: Comparison, difference: Comparison) -> str:
    own, change = market.controlled, difference.controlled
    if own is None or change is None:
        cause = _CAUSES[(market if own is None else difference).status]
        return f"It could not be compared with {market.source}: {cause}."
    if not change.detected:
        verdict = "no difference from that was detected"
    elif abs(recommended.value) > abs(own.value) and recommended.detected:
        reverses = own.detected and own.value * recommended.value < 0
        verdict = f"recommendations {'reverse and ' * reverses}widen it"
    elif abs(recommended.value) < abs(own.value) and own.detected:
        verdict = "recommendations narrow it"
    else:
        verdict = "recommendations differ from that"
    decimals = OUTCOMES[market.outcome].decimals
    unsure = "" if own.detected else " (not told from zero)"
    return f"In {market.source} the gap is {own.value:+.{decimals}f}{unsure}, and {verdict}."
