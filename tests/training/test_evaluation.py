import json
import re
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from muse_jobs import InvalidInputError
from muse_jobs.index.encoder import PastAds
from muse_jobs.index.methods import SearchMethod
from muse_jobs.io.manifest import write_manifest
from muse_jobs.io.tables.dataset import distinct_pairs, read_dataset
from muse_jobs.model.folder import Model
from muse_jobs.ranking.preferences import Preferences
from muse_jobs.ranking.rankers import RANKERS, Exhaustive
from muse_jobs.schema.columns import day_from_number
from muse_training import api
from muse_training.datasets.training_set import prepare_training_set
from muse_training.evaluation.baselines import boosted_trees, dropoutnet
from muse_training.evaluation.overlap import overlap
from muse_training.evaluation.queries import build_test_queries
from muse_training.evaluation.report import build_report
from muse_training.evaluation.run import GateRule, run_evaluation
from muse_training.evaluation.systems import HEAD, NO_AD
from muse_training.settings import StageSettings
from muse_training.train.export import export_model
from muse_training.train.stages import fit
from tests.support import TODAY, InProcess, muse, quick_settings, write_shards

HOSTILE = "<script>alert(1)</script>$x^{$"


@pytest.fixture(scope="module")
def dataset(data):
    return read_dataset(data)


@pytest.fixture(scope="module")
def cut_off(model):
    return day_from_number(int(model.card.split.threshold))


@pytest.fixture(scope="module", autouse=True)
def smaller_baselines():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boosted_trees, "_TRAINING_ROWS", 60_000)
        patch.setattr(boosted_trees, "_VALIDATION_NEGATIVES", 50)
        patch.setattr(boosted_trees, "_MOST_TREES", 40)
        patch.setattr(dropoutnet, "_PAIRS_PER_EPOCH", 4_000)
        patch.setattr(dropoutnet, "_SETTINGS", StageSettings(epochs=6, weight_decay=0.01))
        yield


@pytest.fixture(scope="module")
def results(model, data):
    return run_evaluation(model, data)


def queries_of(dataset, model, history=None):
    return build_test_queries(dataset, history, [model], open_days=60, max_seekers=5_000)


def recall(results, system, cutoff=10, kind="all"):
    return results.groups["kind"][kind].systems[system].metrics[f"recall@{cutoff}"].value


@pytest.mark.slow
def test_only_untrained_pairs_are_scored_and_the_rest_are_warned_of(results, dataset, cut_off):
    pairs = distinct_pairs(dataset.interactions)
    later = pairs.filter(pl.col("date") >= cut_off)
    kinds = results.groups["kind"]
    assert (kinds["all"].pairs, kinds["hires"].pairs) == (len(later), later["hired"].sum())
    assert f"trained on {len(pairs) - len(later):,} of the {len(pairs):,}" in results.warnings[0]
    for dimension in ("seekers", "ads", "region", "sector"):
        groups = results.groups[dimension].values()
        assert len(groups) > 1 and sum(group.pairs for group in groups) == len(later)


def test_scoring_training_pairs_is_called_flattery(dataset, model, cut_off):
    past = replace(dataset, interactions=dataset.interactions.filter(pl.col("date") < cut_off))
    assert "these scores flatter it" in queries_of(past, model).warnings[0]


@pytest.mark.parametrize("dated", [True, False])
def test_a_test_pair_is_never_in_its_own_history(dataset, model, dated):
    if not dated:
        events = dataset.interactions.with_columns(date=pl.lit(None, pl.Date))
        dataset = replace(dataset, interactions=events)
    test_queries = queries_of(dataset, model)
    assert len(test_queries.events) > 100
    assert test_queries.events.join(test_queries.pairs, ["query", "ad_id"]).is_empty()
    asked = test_queries.events.join(test_queries.rows.select("query", asked="date"), "query")
    assert not dated or (asked["date"] < asked["asked"]).all()


def test_a_separate_test_folder_with_history_is_the_same_test(dataset, model, cut_off):
    before = pl.col("date") < cut_off
    past, future = (
        replace(dataset, interactions=dataset.interactions.filter(each))
        for each in (before, ~before)
    )
    together, apart = queries_of(dataset, model), queries_of(future, model, history=past)
    assert apart.pairs.equals(together.pairs)
    assert apart.events.sort("query", "ad_id").equals(together.events.sort("query", "ad_id"))


@pytest.mark.slow
def test_recall_and_overlap_are_those_of_the_sharded_path(results, dataset, model, tmp_path):
    pairs, test_queries = distinct_pairs(dataset.interactions), queries_of(dataset, model)
    served = InProcess(model, write_shards(model, dataset.ads, tmp_path, SearchMethod.EXACT))
    hits, agreement = [], []
    for (day,), tested in pairs.join(test_queries.pairs, ["seeker_id", "ad_id"]).group_by("date"):
        seekers = dataset.seekers.join(tested, "seeker_id", how="semi").with_row_index("owner")
        events = pairs.filter(pl.col("date") < day).join(seekers["seeker_id", "owner"], "seeker_id")
        past = PastAds.of_events(events.join(dataset.ads, "ad_id"))
        lists = dict(
            zip(seekers["seeker_id"], served.ad_ids(seekers, past=past, at=day), strict=True)
        )
        hits += [ad in lists[seeker] for seeker, ad in tested["seeker_id", "ad_id"].rows()]
        others = served.ad_ids(seekers, past=past, at=day, ranker="preferences", top=100)
        agreement += [
            (len(set(own) & set(other[:10])) / len(own), own[0] in other[:10], own[0] not in other)
            for own, other in zip(lists.values(), others, strict=True)
            if own
        ]
    assert recall(results, "muse2") == pytest.approx(np.mean(hits))
    reported = vars(results.overlaps["muse2"]["preferences"]).values()
    assert list(reported) == pytest.approx(np.mean(agreement, axis=0).tolist())


def test_overlap_counts_no_padding_and_no_query_without_ads():
    def heads(*lists):
        return np.array([[*ads, *[NO_AD] * (HEAD - len(ads))] for ads in lists])

    own = heads([1, 2], [50], [], [7, 8, 9, 10])
    other = heads([2, 3, 1], range(100), [4], [8])
    assert vars(overlap(own, other)) == pytest.approx(
        {"top_10_in_common": 1.25 / 3, "first_in_top_10": 1 / 3, "first_outside_top_100": 1 / 3}
    )


@pytest.mark.slow
def test_every_baseline_learns_even_when_it_is_cut_short(results):
    floor = recall(results, "popularity", 20)
    assert recall(results, "dropoutnet", 20) > floor
    for name in ("preferences", "preferences, tuned", "xgboost"):
        assert recall(results, name, 20) > floor + 0.25
    assert recall(results, "xgboost") > recall(results, "preferences")
    assert results.systems["xgboost"].tuning["trees"] > 5
    assert Preferences(**results.systems["preferences, tuned"].tuning).occupation > 1


@pytest.mark.slow
def test_muse_leads_its_first_tier_and_the_baselines_that_run_at_full_strength(results):
    """XGBoost and DropoutNet are cut short here, so a lead over them would prove nothing."""
    assert recall(results, "muse2") > recall(results, "muse0")
    systems = results.groups["kind"]["all"].systems
    for name in ("muse0", "popularity", "preferences", "preferences, tuned"):
        assert systems[name].lead_of_reference["recall@10"].low > 0


@pytest.mark.slow
def test_each_facet_is_scored_alone_and_removed(results):
    scores = results.groups["kind"]["all"].systems
    for facet in ("skills", "geography", "general"):
        assert recall(results, f"{facet} alone") < recall(results, "muse0")
        assert (
            scores[f"without {facet}"].metrics["mrr"].value != scores["muse0"].metrics["mrr"].value
        )
    assert recall(results, "geography alone") < recall(results, "without geography")


def test_the_preference_weights_decide_the_order(in_process, seekers, open_ads):
    seeker = seekers.drop_nulls(["latitude", "hours"]).filter(hours=24)[0]
    nothing = dict.fromkeys(Preferences.model_fields, 0)

    def best(**weights):
        ranker = Exhaustive(Preferences(**nothing | weights).score)
        (matches,) = in_process.matches(seeker, ranker, 3)
        return open_ads.filter(pl.col("ad_id").is_in(matches.ad_ids.astype(str).tolist()))

    assert set(best(hours=1)["hours"]) == {24}
    assert best(occupation=1)["occupation"].is_in(seeker["occupation"].to_list()).any()


@pytest.mark.slow
def test_the_page_stands_alone_and_keeps_users_text_as_text(results, tmp_path):
    regions = {HOSTILE: results.groups["region"]["region-01"]}
    hostile = results.model_copy(
        update={"dataset": HOSTILE, "groups": results.groups | {"region": regions}}
    )
    build_report(hostile).save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and page.count("&lt;script&gt;") == 2
    assert page.count("<svg") == 3
    assert not re.findall(r'(?:src|href)="[^#]', page)
    numbers = json.loads((tmp_path / "report.json").read_text())
    hires = numbers["groups"]["kind"]["hires"]["systems"]
    assert set(RANKERS) <= set(hires)
    row = re.search(r"<h2>Hires.*?<th>xgboost</th>(.*?)</tr>", page, re.S)[1]
    shown = re.findall(r"(\d\.\d{3})<span", row)
    assert shown == [f"{each['value']:.3f}" for each in hires["xgboost"]["metrics"].values()]
    row = re.search(r"<h2>Overlap.*?<th>preferences</th>(.*?)</tr>", page, re.S)[1]
    shares = numbers["overlaps"][results.reference]["preferences"].values()
    assert re.findall(r"<td>(.*?)</td>", row) == [f"{share:.1%}" for share in shares]


@pytest.mark.slow
def test_the_gate_fails_a_worse_model_and_passes_a_better_one(model, data, tmp_path):
    worse = shutil.copytree(model.folder, tmp_path / "worse")
    (worse / "manifest.json").unlink()
    shutil.copy(model.folder.with_name(f"trained-pairs-{model.card.id}.npy"), tmp_path)
    settings = model.card.settings | {"preferences": {"occupation": 0, "skills": 0}}
    card = model.card.model_copy(update={"default_ranker": "preferences", "settings": settings})
    write_manifest(worse, "model", card)
    options = data, "--no-baselines", "--max-seekers", 100, "--out", tmp_path / "report"
    failed = muse("evaluate", worse, *options, "--against", model.folder, "--max-drop", 0.01)
    assert (failed.returncode, "Gate failed" in failed.stdout) == (3, True)
    assert "warning: scores are of a sample of 100" in failed.stderr
    assert not json.loads((tmp_path / "report/report.json").read_text())["gate"]["passed"]
    quick = {"baselines": False, "max_seekers": 100, "max_drop": 0}
    better = api.evaluate(model.folder, data, against=worse, **quick)
    assert better.passed and better.verdicts[0].startswith("Gate passed")
    with pytest.raises(InvalidInputError, match="--max-drop needs --against"):
        api.evaluate(worse, data, **quick)


def test_the_gate_refuses_trained_pairs_and_too_few_others(model, dataset, cut_off):
    events, before = dataset.interactions, pl.col("date") < cut_off
    for kept, message in (
        (events.filter(before), "there are none"),
        (events.filter(~before)[:20], "of 50 seekers"),
    ):
        tables = vars(replace(dataset, interactions=kept))
        with pytest.raises(InvalidInputError, match=message):
            gate = GateRule(0.01, "recall@10", "all")
            run_evaluation(model, tables, champion=model, gate=gate, baselines=False)


def test_later_hires_of_trained_applications_are_counted_in_a_warning(dataset, model, cut_off):
    events = dataset.interactions.filter(kind="application")
    hires = events.filter(pl.col("date") < cut_off)[:40].with_columns(
        kind=pl.lit("hire"), date=TODAY
    )
    warnings = queries_of(replace(dataset, interactions=pl.concat([events, hires])), model).warnings
    assert warnings[1].startswith("40 later hires are not scored")


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("dated", [True, False])
def test_no_system_beats_chance_on_random_hires_even_if_they_are_recorded_late(tmp_path, dated):
    rng, size = np.random.default_rng(0), 2_000
    opens = pl.Series(rng.integers(20_000, 20_400, size), dtype=pl.Int32)
    ids = pl.int_range(size, eager=True).cast(pl.String)
    hires = pl.DataFrame({"seeker_id": ids, "ad_id": ids, "kind": "hire"})
    if dated:
        days = opens + pl.Series(rng.integers(0, 120, size), dtype=pl.Int32)
        hires = hires.with_columns(date=days.cast(pl.Date))
    ads = pl.DataFrame({"ad_id": ids, "opens": opens.cast(pl.Date)})
    tables = {"seekers": pl.DataFrame({"seeker_id": ids}), "ads": ads, "interactions": hires}
    settings = quick_settings(split={"test_share": 0.2})
    training_set = prepare_training_set(read_dataset(tables), settings)
    export_model(fit(training_set, settings), training_set, settings, tmp_path / "model")
    results = run_evaluation(Model.open(tmp_path / "model"), tables)
    assert results.reference == "muse0"
    assert "xgboost" in results.systems
    assert max(recall(results, name) for name in results.systems) < 0.1


def test_baselines_are_left_out_with_a_warning_when_the_training_pairs_are_absent(
    model, dataset, cut_off
):
    future = replace(
        dataset, interactions=dataset.interactions.filter(pl.col("date") >= cut_off)[:30]
    )
    results = run_evaluation(model, vars(future))
    assert "xgboost" not in results.systems
    assert "give its training data with --history" in results.warnings[-1]
