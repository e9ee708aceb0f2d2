import json
import subprocess
import sys
from datetime import date
from itertools import product

import numpy as np
import polars as pl
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from muse_jobs import InvalidInputError
from muse_jobs.cli.app import build_app
from muse_jobs.features.pairs import FROM_SCRATCH, fit_of
from muse_jobs.io.tables import reading
from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.io.tables.settings import TableSettings, read_table_settings, settings_for
from muse_jobs.schema.columns import ADS
from muse_training.datasets.training_set import prepare_training_set
from muse_training.datasets.validation.run import check_dataset
from muse_training.models.muse0 import build_facets
from muse_training.settings import DataSettings, Settings, load_settings
from tests.support import TODAY, as_csv, quick_settings, succeed

MINIMAL = {
    "seekers": "seeker_id\ns\n",
    "ads": "ad_id\na\n",
    "interactions": "seeker_id,ad_id,kind\ns,a,hire\n",
}


def dataset_of(folder, **tables):
    for name, text in (MINIMAL | tables).items():
        if text is not None:
            (folder / f"{name}.csv").write_text(text, encoding="utf-8")
    return folder


def checked(folder):
    return check_dataset(folder, DataSettings())


def run(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)


def briefly(findings):
    return [
        (each.message.partition(";")[0], [cell.row for cell in each.examples]) for each in findings
    ]


@pytest.fixture(scope="module")
def clean(small_data):
    return read_dataset(small_data)


def saved(dataset, folder, **changes):
    for name in ("seekers", "ads", "interactions"):
        frame = changes.get(name, lambda same: same)(getattr(dataset, name))
        frame.write_parquet(folder / f"{name}.parquet")
    return folder


def test_a_clean_dataset_passes_without_torch_or_ray(small_data):
    script = f"""
import sys
from muse_jobs.cli.app import build_app
code = build_app()(["check", {str(small_data)!r}, "--json"], standalone_mode=False)
sys.exit(code or sorted({{"torch", "ray"}} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert results["errors"] == results["warnings"] == []
    assert results["tables"]["seekers"]["rows"] == 2_500


def test_every_problem_is_listed_once(tmp_path):
    folder = dataset_of(
        tmp_path,
        seekers="seeker_id,age,latitude,longitude\n007,old,north,2\ns,130,,\ns,30,,2\n,1,,\nt,1\n",
        ads="ad_id,opens,closes\na,01/02/2026,#N/A\nb,2026-03-01,2026-02-01\n",
        interactions="seeker_id,ad_id,kind,date\n7,a,hire,2026-03-01\ns,z,visit,soon\n",
    )
    assert sorted(briefly(checked(folder).errors)) == [
        ("ad_id is not in ads.csv", [2]),
        ("age must be a number", [1]),
        ("age must be a number from 0 to 120", [2]),
        ("closes holds a spreadsheet's error", [1]),
        ("closes must not precede opens", [2]),
        ("date must be a date written YYYY-MM-DD", [2]),
        ("has fewer cells than the header", [5]),
        ("kind must be application, hire, click, dismissal, shown or rating", [2]),
        ("latitude and longitude must be given together", [3]),
        ("latitude must be a number", [1]),
        ("opens could have the day or the month first", [1]),
        ("seeker_id is a duplicate", [3]),
        ("seeker_id is empty", [4]),
        ("seeker_id is not in seekers.csv", [1]),
    ]
    result = run("check", folder)
    assert result.exit_code == 2
    assert (
        f"error: {folder / 'ads.csv'}: closes must not precede opens\n  row 2: '" in result.stdout
    )
    assert "differs by leading zeros" in result.stdout


@pytest.mark.parametrize(
    ("tables", "errors"),
    [
        ({"ads": None}, ["no ads.parquet or .csv"]),
        ({"ads": ""}, ["the file is empty"]),
        ({"ads": "ad_id\n"}, ["the table has no rows"]),
        ({"ads": 'ad_id\n"a\n'}, ["a quote is left open"]),
        ({"ads": "ref,hours\na,200\n"}, ["missing column ad_id", "hours must be a number from"]),
        ({"ads": "ad_id,latitude,longitude\na,NaN,2\nb,inf,2\n"}, ["latitude must be a number"]),
        ({"seekers": "seeker_id,latitude\ns,1\n"}, ["missing column longitude"]),
        (
            {"interactions": "user,item\ns,a\n"},
            [f"missing column {name}" for name in ("seeker_id", "ad_id", "kind")],
        ),
    ],
)
def test_a_table_that_cannot_be_read_is_not_blamed_on_the_others(tables, errors, tmp_path):
    found = [each.message for each in checked(dataset_of(tmp_path, **tables)).errors]
    assert len(found) == len(errors)
    assert all(map(str.startswith, found, errors)), found
    with pytest.raises(InvalidInputError, match=errors[0]):
        read_dataset(tmp_path)


def test_a_problem_is_counted_over_all_chunks_and_shown_a_few_times(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_ROWS_PER_BLOCK", 3)
    ads = "ad_id,hours\na,1\n" + "".join(f"{n},200\n" for n in range(20))
    (error,) = checked(dataset_of(tmp_path, ads=ads)).errors
    assert (error.column, error.count) == ("hours", 20)
    assert [(cell.row, cell.value) for cell in error.examples] == [(n, "200") for n in range(2, 7)]


def test_columns_are_measured_and_ignored_ones_get_a_likely_name(tmp_path):
    ads = "ad_id,skills,Licenses,Salaire (€),\x1b[2Jnotes\na,x,,,\nb,|,,,\nc,,,,\nd,,,,\n"
    table = checked(dataset_of(tmp_path, ads=ads)).tables["ads"]
    assert table.filled == {"ad_id": 1, "skills": 0.25}
    assert table.ignored == {"Licenses": "licences", "Salaire (€)": "wage", "\x1b[2Jnotes": None}
    printed = run("check", tmp_path).stdout
    assert "ignored: 'Licenses'; did you mean licences?" in printed
    assert r"'\x1b[2Jnotes'" in printed


def in_row_three(**cells):
    third = pl.int_range(pl.len()) == 2
    return lambda frame: frame.with_columns(
        pl.when(third).then(cell).otherwise(name).alias(name) for name, cell in cells.items()
    )


def everywhere(**cells):
    return lambda frame: frame.with_columns(**cells)


SWAPPED = {"latitude": pl.col("longitude"), "longitude": pl.col("latitude")}
YEARLY = everywhere(wage=pl.col("wage") * 1_820)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"ads": in_row_three(**SWAPPED)}, [("look swapped", [3])]),
        ({"ads": everywhere(**SWAPPED)}, [("nearer to towns", [])]),
        ({"ads": in_row_three(latitude=0, longitude=0)}, [("longitude are 0", [3])]),
        ({"ads": in_row_three(wage=1_900)}, [("as if monthly or yearly", [3])]),
        ({"ads": in_row_three(wage=0)}, [("wage is 0", [3])]),
        ({"ads": YEARLY}, [("is yearly", []), ("not in the ads' unit", [])]),
        ({"seekers": in_row_three(hours=151.67)}, [("looks monthly", [3])]),
        ({"seekers": everywhere(hours=0.8)}, [("share of full time", [])]),
        ({"ads": in_row_three(contract=pl.lit("Permanent."))}, [("for punctuation", [3])]),
        ({"ads": in_row_three(contract=pl.lit("PER MANÉNT"))}, []),
        ({"ads": everywhere(contract=pl.col("contract").str.to_uppercase())}, []),
        ({"ads": in_row_three(employer=pl.lit("NULL"))}, [("a word for unknown", [3])]),
        ({"ads": in_row_three(title=pl.lit("PÃ¢tissier"))}, [("garbled", [3])]),
        ({"seekers": everywhere(occupation=pl.lit("2512"))}, [("no value in common", [])]),
        ({"ads": everywhere(tags=pl.lit("a, b"))}, [("read as one item", [1, 2, 3, 4, 5])]),
        (
            {"ads": everywhere(contract=pl.lit("fixed"))},
            [("in common", []), ("never permanent", [])],
        ),
        (
            {"ads": lambda ads: pl.concat([ads[:1].with_columns(ad_id=pl.lit("copy")), ads])},
            [("all that differs", [2])],
        ),
        ({"interactions": lambda rows: pl.concat([rows[:1], rows])}, [("in an earlier row", [2])]),
        ({"interactions": in_row_three(date=date(2001, 1, 1))}, [("before the ad opens", [3])]),
        (
            {"interactions": in_row_three(date=date(2999, 1, 1), kind=pl.lit("application"))},
            [("in the future", [3]), ("after the ad closes", [3])],
        ),
    ],
    ids=lambda value: value[0][0] if isinstance(value, list) and value else "",
)
def test_a_likely_mistake_is_a_warning(changes, expected, clean, tmp_path):
    results = checked(saved(clean, tmp_path, **changes))
    assert not results.errors
    found = briefly(results.warnings)
    assert [rows for _, rows in found] == [rows for _, rows in expected], found
    assert all(words in message for (message, _), (words, _) in zip(found, expected, strict=True))


@pytest.mark.parametrize(
    ("seekers", "ads"),
    [(["skills"], []), (["skills", "occupation"], ["latitude", "longitude"]), ([], ["skills"])],
)
def test_the_facets_foreseen_are_those_that_training_builds(seekers, ads, clean, tmp_path):
    saved(clean, tmp_path, seekers=lambda f: f.drop(seekers), ads=lambda f: f.drop(ads))
    settings = quick_settings()
    built = build_facets(
        prepare_training_set(read_dataset(tmp_path), settings), settings.first_tier, 0
    )
    assert [name for name, each in checked(tmp_path).facets.items() if each.supported] == [*built]


@pytest.mark.parametrize(
    "dropped",
    [
        ["latitude", "longitude", "wage", "contracts", "languages"],
        ["max_distance_km", "hours", "education", "other_occupations"],
        ["occupation", "skills", "experience_months", "licences"],
    ],
)
def test_the_pair_features_foreseen_are_those_with_a_value(dropped, clean, in_process, tmp_path):
    saved(clean, tmp_path, seekers=lambda frame: frame.drop(dropped))
    foreseen = {name for name, each in checked(tmp_path).pair_features.items() if each.supported}
    segments, seen = [shard.segment for _, shard in in_process.opened], set()
    for query, segment in product(in_process.queries(clean.seekers[:30].drop(dropped)), segments):
        fit = fit_of(query, segment, np.arange(len(segment)))
        seen |= {name for name, values in fit._asdict().items() if np.nan_to_num(values).any()}
    assert seen & {*FROM_SCRATCH} == {name for name in foreseen if not name.startswith("past_")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tables.ad]", "tables.ad: no such table"),
        ("[tables]\nencoding = 'cp1252'", "tables.encoding: no such table"),
        ("encoding = 'cp1252'", r"encoding: belongs in a section such as \[tables.ads\]"),
        ("tables = 3", "tables: Input should be"),
        ("[tables.ads]\nencoding = 'ansi-ish'", "tables.ads.encoding: no such encoding"),
        ("[tables.ads]\ndecimals = ','", "tables.ads.decimals: no such setting"),
        ("[tables.ads.columns]\nSalaire = 'wage'", "there is no column 'Salaire'"),
    ],
)
def test_wrong_table_settings_are_refused(text, message, tmp_path):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InvalidInputError, match=message):
        read_table_settings(tmp_path / "s.toml")


def test_table_settings_last_for_one_command_and_are_no_training_settings(tmp_path):
    folder, settings = dataset_of(tmp_path, ads="Réf\na\n"), tmp_path / "s.toml"
    settings.write_text("[tables.ads]\ncolumns.ad_id = 'Réf'", encoding="utf-8")
    assert run("check", folder, "--settings", settings).exit_code == 0
    assert settings_for(ADS) == TableSettings()
    assert run("check", folder).exit_code == 2
    assert load_settings(settings) == Settings()


def test_every_command_that_reads_tables_takes_the_settings():
    def without_settings(command):
        for each in getattr(command, "commands", {}).values():
            yield from without_settings(each)
        names = {parameter.name for parameter in command.params}
        if (
            names & {"dataset", "history", "taxonomy", "events", "filters"}
            and "settings" not in names
        ):
            yield command.name

    assert list(without_settings(get_command(build_app()))) == []


@pytest.mark.slow
def test_recommend_on_ray_reads_mapped_files_as_the_clean_ones(
    model, in_process, seekers, open_ads, tmp_path
):
    own = seekers.head(5).rename({"seeker_id": "Numéro", "occupation": "Métier"})
    path = as_csv(own, tmp_path / "seekers.csv")
    path.write_bytes(path.read_text(encoding="utf-8").encode("utf-16"))
    open_ads.rename({"ad_id": "Réf"}).write_parquet(tmp_path / "ads.parquet")
    (tmp_path / "s.toml").write_text(
        "[tables.seekers]\nencoding = 'utf-16'\n"
        "columns = { seeker_id = 'Numéro', occupation = 'Métier' }\n"
        "[tables.ads]\ncolumns.ad_id = 'Réf'",
        encoding="utf-8",
    )
    files = "--seekers", path, "--ads", tmp_path / "ads.parquet", "--out", tmp_path / "out.csv"
    options = "--at", TODAY, "--ranker", "muse2", "--search", "exact"
    succeed("recommend", model.folder, *files, *options, "--settings", tmp_path / "s.toml")
    expected = [ad for ads in in_process.ad_ids(seekers.head(5)) for ad in ads]
    assert pl.read_csv(tmp_path / "out.csv")["ad_id"].to_list() == expected


def test_an_occupation_brings_only_the_skills_that_its_ads_often_ask_for(tmp_path):
    ads = "ad_id,occupation,skills\na,cook,knife\nb,cook,knife\nc,spy,ink\nd,spy,wig\n"
    folder = dataset_of(tmp_path, ads=ads, seekers="seeker_id,occupation\ns,cook\nt,spy\n")
    assert checked(folder).facets["skills"].seekers == 0.5


def test_beside_applications_alone_a_position_and_a_rating_are_ignored(tmp_path):
    events = "seeker_id,ad_id,kind,position,rating\ns,a,hire,Nurse,85\n"
    folder = dataset_of(tmp_path, interactions=events)
    assert read_dataset(folder).interactions.columns == ["seeker_id", "ad_id", "kind", "date"]
    assert not checked(folder).errors
    dataset_of(tmp_path, interactions=events + "s,a,click,1,\n")
    assert len(checked(folder).errors) == 2
    with pytest.raises(InvalidInputError, match="row 1: position must be"):
        read_dataset(folder)


def test_showings_are_no_history_and_may_repeat(tmp_path):
    events = "seeker_id,ad_id,kind,date\n" + "".join(f"s,{ad},shown,2026-01-01\n" for ad in "aab")
    results = checked(dataset_of(tmp_path, ads="ad_id\na\nb\n", interactions=events))
    (warning,) = results.warnings
    assert "no click, application or hire" in warning.message
    assert results.pair_features["past_freshness"].seekers == 0
