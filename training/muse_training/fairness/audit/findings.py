"""Each result as plain sentences, none of which says that there is no bias."""

from collections.abc import Mapping

from muse_training.fairness.audit.attribute import Attribute
from muse_training.fairness.audit.estimates import FEWEST_IN_A_GROUP, LEVEL, Gap
from muse_training.fairness.audit.gaps import Comparison, Source, Status
from muse_training.fairness.audit.outcomes import OUTCOMES
from muse_training.fairness.audit.recall import CUTOFF, Recall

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
    if recall.status is Status.NO_VARIATION:
        return f"{subject} could not be compared: nearly all were missed, or nearly all found."
    if recall.gap is None or recall.recalls is None:
        return f"{subject} could not be compared: {_CAUSES[recall.status]}."
    first, second = recall.recalls
    verdict = (
        f"They differ ({interval(recall.gap, 3)})."
        if recall.gap.detected
        else f"No difference was detected ({_undetected(recall.gap, 3)})."
    )
    return (
        f"{subject} is {first:.3f} for {attribute.first} and {second:.3f} for {attribute.second}. "
        + verdict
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
        label = OUTCOMES[comparison.outcome].label.format(first=attribute.first)
        return (
            f"At equal search criteria, recommendations are {abs(gap.value):.{decimals}f} "
            f"{'higher' if gap.value > 0 else 'lower'} in {label[0].lower()}{label[1:]} "
            f"for {attribute.first} than for {attribute.second} ({interval(gap, decimals)})."
        )
    opening = f"The raw gap in recommendations is {raw.value:+.{decimals}f}, but at"
    return (
        f"{opening if raw.detected else 'At'} equal search criteria no gap was detected "
        f"{'' if raw.detected else 'in recommendations '}({_undetected(gap, decimals)})."
    )


def _undetected(gap: Gap, decimals: int) -> str:
    by_chance = ", which among this many tests may be chance" * (gap.p_value < LEVEL)
    return interval(gap, decimals) + by_chance


def _against(recommended: Gap, market: Comparison, difference: Comparison) -> str:
    own, change = market.controlled, difference.controlled
    if own is None or change is None:
        cause = _CAUSES[(market if own is None else difference).status]
        return f"It could not be compared with {market.source}: {cause}."
    wider = abs(recommended.value) > abs(own.value)
    if not change.detected:
        verdict = "the same seekers' recommendations cannot be told from them"
    elif wider and recommended.detected and change.value * recommended.value > 0:
        reverses = own.detected and own.value * recommended.value < 0
        verdict = f"recommendations {'reverse and ' * reverses}widen it"
    elif not wider and own.detected and change.value * own.value < 0:
        verdict = "recommendations narrow it"
    else:
        verdict = "recommendations differ from them"
    decimals = OUTCOMES[market.outcome].decimals
    size = "no clear controlled gap"
    if own.detected:
        size = f"a controlled gap of {own.value:+.{decimals}f}"
    return f"{market.source.capitalize()} show {size}, and {verdict}."
