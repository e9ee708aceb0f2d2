import json
from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from muse_jobs.cli.options import CHECK_FAILED
from muse_jobs.errors import InvalidInputError
from muse_jobs.index.encoder import PastAds
from muse_jobs.io.tables.dataset import Dataset, distinct_pairs, read_dataset
from muse_jobs.occupations.coder import OccupationCoder
from muse_jobs.schema.columns import PastKind
from muse_training.cli.audit import audit
from muse_training.datasets.trained_pairs import trained_on
from muse_training.fairness.audit.recall import found_by_model
from muse_training.fairness.audit.recommendations import days_asked, recommendations_of
from muse_training.fairness.audit.run import _with_matched_occupations
from muse_training.occupations.coding import OccupationCoding
from muse_training.settings import TitleSettings
from tests.fairness.coverage import segregated
from tests.support import TODAY, muse

HOSTILE = "</svg><script>alert(1)</script>$x^$[bold]\x1b[31m"


def written(folder, dataset):
    """The arguments for a system that recommends each seeker the ad of another like them."""
    for name in ("seekers", "ads", "interactions"):
        getattr(dataset, name).write_csv(folder / f"{name}.csv")
    lists = dataset.seekers.select("seeker_id", "occupation", dataset.ads["ad_id"], rank=1)
    lists = lists.with_columns(pl.col("ad_id").shuffle(0).over("occupation"))
    lists.write_csv(folder / "lists.csv")
    return [folder / "lists.csv", folder, "--out", folder / "report"]


def run(*arguments):
    app = typer.Typer()
    app.command()(audit)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def outputs(folder):
    page, numbers = (folder / "report" / f"report.{suffix}" for suffix in ("html", "json"))
    return page.read_text(), json.loads(numbers.read_text())


@pytest.fixture(scope="module")
def dataset():
    return segregated(0, size=2_000, occupations=10)


@pytest.mark.slow
def test_a_model_is_audited_and_an_unmet_limit_gives_the_exit_code(model, data, tmp_path):
    limits = "--outcome=segregation", "--max-gap=wage=0", "--max-seekers=2000"
    result = muse("audit", model.folder, data, "--out", tmp_path / "report", *limits)
    assert result.returncode == CHECK_FAILED, result.stderr
    page, results = outputs(tmp_path)
    assert results["groups"] == ["female", "male"] and sum(results["seekers"]) == 2_000
    segregation = results["comparisons"][0]
    assert segregation["raw"]["low"] > 0.04
    assert abs(segregation["controlled"]["value"]) < 0.02
    assert "Share of female in the occupation" in page and "--max-gap wage=0 " in result.stdout


def test_the_audited_lists_are_those_that_are_served(model, data, in_process, open_ads):
    whole = read_dataset(data)
    seekers = whole.seekers.head(50)
    ad_id = pl.lit(open_ads["ad_id"][0])
    hires = seekers.select("seeker_id", ad_id=ad_id, kind=pl.lit("hire"), date=TODAY)
    lists = recommendations_of(
        model,
        replace(whole, seekers=seekers, ads=open_ads, interactions=hires),
        top=3,
        ranker="muse2",
    )
    served = zip(seekers["seeker_id"], in_process.ad_ids(seekers, top=3), strict=True)
    assert set(lists.rows()) == {
        (seeker, ad, rank) for seeker, ads in served for rank, ad in enumerate(ads, 1)
    }


def test_the_audited_lists_follow_clicks_and_dismissals(model, seekers, in_process, open_ads):
    seeker, yesterday = seekers[:1], TODAY - timedelta(1)
    ((best, other),) = in_process.ad_ids(seeker, top=2)
    rows = [(best, "dismissal", yesterday), (open_ads["ad_id"][0], "click", yesterday)]
    events = pl.DataFrame([*rows, (other, "click", TODAY)], ["ad_id", "kind", "date"], orient="row")
    dataset = Dataset(seeker, open_ads, events.join(seeker.select("seeker_id"), how="cross"))
    kinds = pl.Series([PastKind.DISMISSAL.value, PastKind.CLICK.value])
    past = events[:2].with_columns(owner=0, past_kind=kinds).join(open_ads, "ad_id")
    (served,) = in_process.ad_ids(seeker, top=10, past=PastAds.of_events(past))
    audited = recommendations_of(model, dataset, top=10, ranker="muse2")["ad_id"].to_list()
    assert audited == served and best not in audited


def test_a_seeker_is_asked_when_the_ad_that_hired_them_could_be_recommended(model, open_ads):
    ad = open_ads[:1].with_columns(opens=TODAY - timedelta(5), closes=TODAY + timedelta(5))
    seekers = pl.DataFrame({"seeker_id": ["applied first", "idle", "recorded late"]})
    events = [
        ("applied first", "application", TODAY),
        ("applied first", "hire", TODAY + timedelta(2)),
        ("recorded late", "hire", TODAY + timedelta(40)),
    ]
    events = pl.DataFrame(events, ["seeker_id", "kind", "date"], orient="row")
    dataset = Dataset(seekers, ad, events.join(ad.select("ad_id"), how="cross"))
    assert days_asked(dataset)["date"][0] == TODAY
    assert recommendations_of(model, dataset)["seeker_id"].sort().equals(seekers["seeker_id"])


def test_recall_leaves_out_the_pairs_that_the_model_trained_on(model, data):
    dataset = read_dataset(data)
    some = dataset.interactions.filter(pl.col("seeker_id").str.ends_with("7"))
    pairs = distinct_pairs(some)
    found = found_by_model(model, "muse0", replace(dataset, interactions=some))
    assert 0 < len(found) == (~trained_on(model, pairs)).sum() < len(pairs)
    seen = some.filter(trained_on(model, some))
    assert found_by_model(model, "muse0", replace(dataset, interactions=seen)) is None


def test_another_systems_table_passes_a_gate_and_missing_columns_are_named(dataset, tmp_path):
    arguments = written(tmp_path, dataset)
    result = run(*arguments, "--max-gap=wage=0.04", "--max-widening=wage=0.01")
    page, results = outputs(tmp_path)
    assert result.exit_code == 0
    assert [check["verdict"] for check in results["checks"]] == ["passed", "passed"]
    assert "recommendations narrow it" in results["findings"]["wage"]
    assert "missing columns ads.executive" in page and "missing columns" in result.stdout
    assert run(*arguments, "--outcome=hours", "--max-gap=hours=99").exit_code == CHECK_FAILED


def test_a_table_of_a_few_seekers_loses_none_to_the_sample(dataset, tmp_path):
    arguments = written(tmp_path, dataset)
    pl.read_csv(arguments[0]).head(400).write_csv(arguments[0])
    run(*arguments, "--outcome=wage", "--max-seekers=500")
    page, results = outputs(tmp_path)
    recommended, hired, *_ = results["comparisons"]
    assert recommended["seekers"] == hired["seekers"] and sum(hired["seekers"]) == 400
    assert "of 400 of the 2,000 seekers" in page and "no recommendation was made to" in page


def test_an_extra_column_is_audited_and_hostile_values_stay_text(dataset, tmp_path):
    value = pl.when(gender="female").then(pl.lit(HOSTILE)).otherwise(pl.lit("other"))
    seekers = dataset.seekers.with_columns(value.alias("<b>origin"), title=pl.lit(HOSTILE))
    ads = dataset.ads.with_columns(title=pl.lit(HOSTILE))
    arguments = written(tmp_path, replace(dataset, seekers=seekers.drop("gender"), ads=ads))
    result = run(*arguments, "--attribute=<b>origin", "--outcome=segregation")
    page, results = outputs(tmp_path)
    assert results["groups"] == [HOSTILE, "other"] and results["comparisons"][0]["raw"]["low"] > 0
    assert "<script" not in page and "<b>origin" not in page and page.count("</svg>") == 1
    assert "&lt;script&gt;alert(1)" in page
    assert "[bold]" in result.output and "\x1b" not in result.output


def test_nothing_is_shown_of_a_small_group(dataset, tmp_path):
    gender = pl.when(pl.int_range(pl.len()) < 37).then(pl.lit("female")).otherwise(pl.lit("male"))
    small = replace(dataset, seekers=dataset.seekers.with_columns(gender=gender))
    result = run(*written(tmp_path, small), "--outcome=wage", "--max-gap=wage=99")
    page, results = outputs(tmp_path)
    assert result.exit_code == CHECK_FAILED and results["seekers"] is None
    for row in results["comparisons"] + results["recall"]:
        assert row["status"] == "too few seekers"
        assert all(not value or isinstance(value, str) for value in row.values())
    text = (page[: page.index("<svg")] + page[page.index("</svg>") :] + result.output).replace(
        str(tmp_path), ""
    )
    assert "too few seekers" in result.stdout and "1,963" not in text and " 37 " not in text


@pytest.mark.parametrize(
    ("rows", "option", "cause"),
    [
        ("s1,a1,1\ns1,a2,1", "--top=1", "row 2: rank is there twice"),
        ("s1,a1,1\ns1,a1,2", "--top=1", "row 2: ad_id is there twice"),
        ("s1,nowhere,1", "--top=1", "ad_id is not in the dataset"),
        ("s1,a1,1.5", "--top=1", "rank must be a whole number"),
        ("s1,a1,1", "--max-gap=wage=nan", "a limit of 0 or more"),
        ("s1,a1,1", "--max-gap=pay=1", "no outcome 'pay'"),
        ("s1,a1,1", "--attribute=origin", "missing column origin"),
        ("s1,a1,1", "--ranker=muse0", "--ranker needs a model"),
    ],
)
def test_bad_input_is_refused_with_its_cause(dataset, tmp_path, rows, option, cause):
    arguments = written(tmp_path, dataset)
    arguments[0].write_text(f"seeker_id,ad_id,rank\n{rows}\n")
    with pytest.raises(InvalidInputError, match=cause):
        run(*arguments, option)
    assert not (tmp_path / "report").exists()


def test_occupations_are_read_in_titles_unless_they_are_given(model, monkeypatch):
    taxonomy = pl.DataFrame({"occupation": ["B", "N", "W"], "label": ["baker", "nurse", "welder"]})
    coding = OccupationCoding.of(taxonomy, None, TitleSettings(matcher="lexical"))
    monkeypatch.setattr(OccupationCoder, "of", lambda *_: coding.side_information.coder)
    titles = ["Baker", "Baker", "xqzt vvbk", None]
    ads = pl.DataFrame({"title": titles, "occupation": [None, "given", None, None]})
    dataset = Dataset(pl.DataFrame({"seeker_id": ["blank"]}), ads, pl.DataFrame())
    matched = _with_matched_occupations(dataset, model)
    assert matched.ads["occupation"].to_list() == ["B", "given", None, None]
    assert matched.seekers["occupation"].to_list() == [None]
