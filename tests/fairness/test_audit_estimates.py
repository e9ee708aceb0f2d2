import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.dataset import Dataset
from muse_training.fairness.audit.attribute import attribute_of
from muse_training.fairness.audit.controls import controls_in
from muse_training.fairness.audit.estimates import Gap, with_holm
from muse_training.fairness.audit.findings import outcome_finding, recall_finding
from muse_training.fairness.audit.gaps import Comparison, Source, Status, measure_gaps
from muse_training.fairness.audit.gate import Limit
from muse_training.fairness.audit.outcomes import means_by_seeker
from muse_training.fairness.audit.recall import recall_by_group
from tests.fairness.coverage import (
    PLANTED,
    market_gaps,
    segregated,
    simulated_run,
    summary,
    synthetic_run,
)
from tests.spellings import respelt
from tests.support import haversine_km

GROUPS = attribute_of(pl.DataFrame({"seeker_id": ["f", "m"], "gender": ["female", "male"]}))


def with_seekers(dataset, **columns):
    return replace(dataset, seekers=dataset.seekers.with_columns(**columns))


def measured(gaps, error=0.002):
    """Comparisons of wages with these controlled gaps, and with none in the other sources."""
    return [
        Comparison(outcome="wage", source=source, status=Status.TOO_FEW)
        if (value := gaps.get(source)) is None
        else Comparison(
            outcome="wage",
            source=source,
            status=Status.MEASURED,
            raw=Gap.normal(value, error),
            controlled=Gap.normal(value, error),
        )
        for source in Source
    ]


def against_hires(recommended, hired):
    return measured(
        {
            Source.RECOMMENDATIONS: recommended,
            Source.HIRES: hired,
            Source.LESS_HIRES: recommended - hired,
        }
    )


def test_intervals_cover_a_planted_gap_and_find_none_where_criteria_explain_the_raw_one():
    wage, segregation = summary(map(synthetic_run, range(20))).iter_rows(named=True)
    assert wage["raw"] < 3 * PLANTED and segregation["raw"] > 0.1
    for row in (wage, segregation):
        # A true 95% interval misses more than four times in twenty with a chance of 0.3%.
        assert row["covered"] >= 0.8, row
        assert abs(row["z"]) < 0.6 and 0.6 < row["z_spread"] < 1.5


def test_the_simulators_planted_gap_is_found_in_hires_and_applications():
    for comparison, truth in simulated_run(0, gap=0.05):
        gap = comparison.controlled
        assert gap.detected and abs(gap.value - truth) < 0.75 * (gap.high - gap.low)


def test_the_simulators_segregation_leaves_no_controlled_gap():
    comparisons = [comparison for comparison, _ in simulated_run(0, gap=0.0)]
    assert all(each.raw.detected for each in comparisons if each.outcome == "segregation")
    assert not any(each.controlled.detected for each in comparisons)


def test_the_share_of_women_in_an_occupation_does_not_depend_on_ones_own_gender():
    dataset = segregated(0, occupations=20)

    def shares(seekers):
        means = means_by_seeker(dataset.interactions, dataset, attribute_of(seekers), [])
        return means.select("seeker_id", "segregation").drop_nulls().sort("seeker_id")

    before = shares(dataset.seekers)
    scored = pl.col("seeker_id").is_in(before["seeker_id"].implode())
    counted = dataset.seekers.filter(~scored)
    changed = dataset.seekers.filter(scored).with_columns(gender=pl.lit("male"))
    assert len(before) > 2_000 and before["segregation"].std() > 0.1
    assert shares(pl.concat([counted, changed])).equals(before)


def test_gaps_are_the_same_however_categories_are_spelt():
    dataset = segregated(0, size=1_000, occupations=10)
    seekers, ads = (
        pl.DataFrame([respelt(row) if n % 3 else row for n, row in enumerate(frame.to_dicts())])
        for frame in (dataset.seekers, dataset.ads)
    )
    mixed, outcomes = replace(dataset, seekers=seekers, ads=ads), ["wage", "segregation"]
    expected = market_gaps(dataset, outcomes)
    assert expected[0].controlled and market_gaps(mixed, outcomes) == expected


def test_many_applications_of_one_seeker_count_once():
    dataset = segregated(0, size=1_000, occupations=10)
    copies = [dataset.ads.with_columns(pl.col("ad_id") + f"-{copy}") for copy in range(5)]
    applications = [
        dataset.interactions.with_columns(ads["ad_id"], kind=pl.lit("application"))
        for ads in copies
    ]
    dataset = Dataset(
        dataset.seekers,
        pl.concat([dataset.ads, *copies]),
        pl.concat([dataset.interactions, *applications]),
    )
    once, five_times = market_gaps(dataset, ["wage"], (Source.HIRES, Source.APPLICATIONS))
    assert five_times.seekers == once.seekers
    assert five_times.controlled.low == pytest.approx(once.controlled.low, abs=1e-4)


def test_a_system_that_widens_the_gap_shows_in_the_difference():
    dataset = segregated(1, occupations=20)
    cut = np.where(dataset.seekers["gender"] == "female", -0.04, 0)
    cut += np.random.default_rng(0).normal(0, 0.05, len(cut))
    offered = dataset.ads.with_columns(pl.col("ad_id") + "-r", wage=pl.col("wage") * np.exp(cut))
    lists = pl.concat(
        dataset.seekers.select("seeker_id", ads["ad_id"], rank=rank)
        for rank, ads in ((2, dataset.ads), (1, offered))
    )
    dataset = replace(dataset, ads=pl.concat([dataset.ads, offered]))
    for top, expected in ((1, -0.04), (2, -0.02)):
        (found,) = measure_gaps(
            dataset,
            lists,
            attribute_of(dataset.seekers),
            ["wage"],
            sources=[Source.LESS_HIRES],
            top=top,
        )
        assert found.controlled.value == pytest.approx(expected, abs=0.006)


def test_outcomes_are_what_their_names_say():
    home, town = {"latitude": 45.0, "longitude": 2.0}, {"latitude": 45.3, "longitude": 2.1}
    sought = {"occupation": "A", "wage": 12.0, "hours": 35.0, "max_distance_km": 10.0}
    seekers = pl.DataFrame(
        [{"seeker_id": name, "contracts": ["CDI"], **home, **sought} for name in "fm"]
    )
    ads = pl.DataFrame(
        [
            {"ad_id": "far", **town, "occupation": "A", "wage": 20.0, "contract": "CDD"},
            {"ad_id": "remote", **town, "remote": True, "contract": "CDI", "hours": 20.0},
        ]
    )
    pairs = pl.DataFrame({"seeker_id": ["f", "m"], "ad_id": ["far", "remote"]})
    means = means_by_seeker(pairs, Dataset(seekers, ads, pairs), GROUPS, ["CDI"]).sort("seeker_id")
    assert means["distance"].to_list() == pytest.approx([haversine_km(home, town), 0], rel=1e-3)
    assert means["wage"].to_list() == [pytest.approx(math.log(20)), None]
    assert means["permanent"].to_list() == [0, 1]
    assert means["fit"].to_list() == pytest.approx([2 / 4, 2 / 3])


@pytest.mark.parametrize(
    ("status", "change"),
    [
        (Status.NO_OVERLAP, {"occupation": pl.col("gender")}),
        (Status.NO_OVERLAP, {"occupation": pl.col("seeker_id")}),
        (Status.NO_CONTROLS, {"occupation": None, "hours": None}),
        (
            Status.TOO_FEW,
            {
                "gender": pl.when(pl.int_range(pl.len()) < 49)
                .then(pl.lit("f"))
                .otherwise(pl.lit("m"))
            },
        ),
    ],
)
def test_what_cannot_be_estimated_is_named_and_never_passes(status, change):
    dataset = with_seekers(segregated(0, size=600, occupations=10), **change)
    lists = dataset.interactions.with_columns(rank=1)
    found = measure_gaps(dataset, lists, attribute_of(dataset.seekers), ["wage"])
    assert found[0].status is status and found[0].controlled is None
    assert Limit("gap", "wage", 100).judge(found).verdict == "inconclusive"
    finding = outcome_finding({each.source: each for each in found}, GROUPS)
    assert "does not show that there is none" in finding


def test_a_column_of_empty_lists_is_not_said_to_be_held_equal():
    seekers = pl.DataFrame({"contracts": [[], None], "other_occupations": [["A"], []]})
    assert controls_in(seekers, "gender") == ["other_occupations"]


def test_seekers_with_no_counterpart_are_trimmed():
    dataset = segregated(0, occupations=10)
    apart = (pl.int_range(pl.len()) < 1_000) & (pl.col("gender") == "female")
    dataset = with_seekers(
        dataset, occupation=pl.when(apart).then(pl.lit("Z")).otherwise("occupation")
    )
    (found,) = market_gaps(dataset, ["wage"])
    trimmed = found.seekers[0] - found.compared[0]
    assert trimmed == pytest.approx(len(dataset.seekers.filter(occupation="Z")), abs=20)


def test_holms_correction_matches_a_worked_example():
    gaps = [Gap.normal(0, 1).model_copy(update={"p_value": p}) for p in (0.01, 0.04, 0.03, 0.005)]
    *adjusted, untested = with_holm([*gaps, None])
    assert [gap.adjusted_p_value for gap in adjusted] == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert untested is None


@pytest.mark.parametrize(
    ("measure", "recommended", "hired", "verdict"),
    [
        ("gap", -0.01, -0.05, "passed"),
        ("gap", -0.019, -0.05, "inconclusive"),
        ("gap", -0.03, -0.05, "failed"),
        ("gap", 0.03, -0.05, "failed"),
        ("widening", 0.0, -0.05, "passed"),
        ("widening", -0.06, -0.05, "passed"),
        ("widening", -0.07, -0.05, "inconclusive"),
        ("widening", -0.09, -0.05, "failed"),
        ("widening", 0.09, -0.05, "failed"),
    ],
)
def test_a_limit_is_met_only_by_the_whole_interval(measure, recommended, hired, verdict):
    assert Limit(measure, "wage", 0.02).judge(against_hires(recommended, hired)).verdict == verdict


def test_repeating_the_hires_of_the_hired_does_not_hide_a_wider_gap_among_the_rest():
    gaps = {Source.RECOMMENDATIONS: -0.05, Source.HIRES: -0.02, Source.LESS_HIRES: 0.0}
    assert Limit("widening", "wage", 0.025).judge(measured(gaps)).verdict == "inconclusive"


def test_widening_cannot_pass_without_hires():
    check = Limit("widening", "wage", 1).judge(measured({Source.RECOMMENDATIONS: 0.0}))
    assert check.verdict == "inconclusive" and check.reason == "too few seekers in hires"


@pytest.mark.parametrize(
    ("recommended", "hired", "words"),
    [
        (-0.09, -0.05, "0.090 lower in log wage for female than for male"),
        (-0.09, -0.05, "recommendations widen it"),
        (0.09, -0.05, "recommendations reverse and widen it"),
        (0.0, -0.05, "recommendations narrow it"),
        (-0.051, -0.05, "cannot be told from them"),
        (0.0, 0.0, "Hires show no clear controlled gap"),
    ],
)
def test_a_finding_says_which_way_the_gap_goes(recommended, hired, words):
    of = {each.source: each for each in against_hires(recommended, hired)}
    assert words in outcome_finding(of, GROUPS)


def test_the_test_of_recall_takes_the_seeker_as_its_unit():
    rng, ids = np.random.default_rng(0), [f"s{number}" for number in range(400)]
    seekers = pl.DataFrame({"seeker_id": ids, "gender": ["female", "male"] * 200})

    def gap(chances):
        found = seekers.select(
            "seeker_id", hired=False, found=rng.random(400) < np.tile(chances, 200)
        )
        return recall_by_group(pl.concat([found] * 10), attribute_of(seekers))[1].gap

    assert sum(gap([0.3, 0.3]).detected for _ in range(100)) <= 10
    assert gap([0.2, 0.5]).high < 0
    _, missed = recall_by_group(
        seekers.select("seeker_id", hired=False, found=False), attribute_of(seekers)
    )
    assert "nearly all were missed" in recall_finding(missed, GROUPS)


@pytest.mark.parametrize(
    ("cells", "asked", "names", "in_first"),
    [
        (["m", "f", None], "x", ("f", "m"), [False, True]),
        (["M", "f", "m "], "x", ("M", "f"), [True, False, True]),
        (["Été", "hiver", "ete"], "x=ETE", ("ETE", "hiver"), [True, False, True]),
        ([["B"], ["b"], ["c"]], "x=b", ("b", "not b"), [True, True, False]),
        ([False, True, True], "X", ("true", "false"), [False, True, True]),
        (["m", "f", "d"], "x=m", ("m", "not m"), [True, False, False]),
        ([["a", "b"], [], None], "x=b", ("b", "not b"), [True, False, False]),
    ],
)
def test_an_attribute_is_two_values_or_one_against_the_rest(cells, asked, names, in_first):
    attribute = attribute_of(pl.DataFrame({"seeker_id": ["1", "2", "3"], "x": cells}), asked)
    assert (attribute.first, attribute.second) == names
    assert attribute.members["in_first"].to_list() == in_first


@pytest.mark.parametrize(
    ("asked", "cause"),
    [("gender", "no gender column"), ("x", "has 3"), ("x=q", "no seeker"), ("tags", "is a list")],
)
def test_an_attribute_without_two_groups_is_refused(asked, cause):
    seekers = pl.DataFrame({"seeker_id": list("123"), "x": list("abc"), "tags": [["a"]] * 3})
    with pytest.raises(InvalidInputError, match=cause):
        attribute_of(seekers, asked)
