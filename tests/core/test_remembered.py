"""A model's table settings, and its guard against a lost column."""

import shutil

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muse_jobs import InvalidInputError
from muse_jobs.io.tables.reading import read_table
from muse_jobs.io.tables.remembered import Expectation, expecting
from muse_jobs.io.tables.settings import TableSettings, TrainingFile
from muse_jobs.model.folder import Model
from muse_jobs.model.reading import reading_for
from muse_jobs.schema.columns import ADS, SEEKERS
from tests.core.table_files import read, save, workbook
from tests.support import ROOT, as_csv, refusal

FRENCH = {
    "encoding": "cp1252",
    "decimal": ",",
    "dates": "day-first",
    "list_separator": ",",
    "missing": ["NC", "6"],
    "values": {"education": {"1": 3, "3": 5}, "contract": {"CDI": "permanent"}},
}
MAPPED = FRENCH | {"columns": {"ad_id": "Réf", "wage": "Salaire"}, "sheet": "Offres"}
OTHERS = "title;skills;education;contract;region;closes"
ROW = "a;1.234;Café;four,pâte;1;CDI;NC;01/02/2026"


def remembering(headers, relied_on=(), unread=(), **settings):
    trained = TrainingFile(
        settings=TableSettings(**settings),
        format="csv",
        headers=headers.split(";"),
        unread=list(unread),
        relied_on=list(relied_on),
    )
    return expecting([Expectation(ADS, trained)])


@pytest.mark.parametrize(("first", "settings"), [("Réf;Salaire", MAPPED), ("ad_id;wage", FRENCH)])
def test_a_file_like_the_training_file_is_read_as_that_was(first, settings, tmp_path):
    path = save(tmp_path, "ads.csv", f"{first};{OTHERS}\n{ROW}\n".encode("cp1252"))
    expected = read(path, **settings)
    assert expected.row(0)[1:7] == ("Café", ["four", "pâte"], 1234, 3, "permanent", None)
    with remembering(f"{first};{OTHERS}", **settings):
        assert read_table(path, ADS).equals(expected)


def test_given_settings_override_key_by_key(tmp_path):
    path = save(tmp_path, "ads.csv", f"Réf;Paie;{OTHERS}\n{ROW}\n".encode("cp1252"))
    with remembering(f"Réf;Salaire;{OTHERS}", **MAPPED):
        found = read(path, columns={"wage": "Paie"}, decimal=".", values={"education": {}})
    assert found.row(0)[:6] == ("a", "Café", ["four", "pâte"], 1.234, 1, "permanent")


CLEAN_ADS = st.lists(
    st.fixed_dictionaries(
        {
            "wage": st.sampled_from([1.234, 12.5, 15.0]),
            "title": st.sampled_from(["Café", "Cook"]),
            "skills": st.lists(st.sampled_from(["pâte", "a,b", "c"]), min_size=1, unique=True),
            "education": st.sampled_from([1.0, 3.0, 6.0]),
        }
    ),
    min_size=1,
    max_size=3,
)


@given(
    rows=CLEAN_ADS,
    kept=st.sets(st.sampled_from(list(MAPPED))),
    suffix=st.sampled_from(["csv", "parquet", "jsonl"]),
)
def test_a_clean_file_is_read_right_or_refused_by_name(rows, kept, suffix, tmp_path_factory):
    clean = pl.DataFrame(rows).with_row_index("ad_id").cast({"ad_id": pl.String})
    path = tmp_path_factory.mktemp("clean") / f"ads.{suffix}"
    # With no bar and our own headers, nothing tells `a,b` from two items.
    if suffix == "csv" and "columns" not in kept:
        clean = clean.with_columns(pl.col("skills").list.concat(pl.lit("d")))
    {"csv": as_csv, "parquet": pl.DataFrame.write_parquet, "jsonl": pl.DataFrame.write_ndjson}[
        suffix
    ](clean, path)
    first = "Réf;Salaire" if "columns" in kept else "ad_id;wage"
    with remembering(f"{first};{OTHERS}", **{name: MAPPED[name] for name in kept}):
        try:
            found = read_table(path, ADS)
        except InvalidInputError as error:
            found = str(error)
    if isinstance(found, str):
        assert any(f"set {name}" in found for name in kept), found
    else:
        assert found.select(clean.columns).equals(clean)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_our_own_form_needs_no_settings(encoding, tmp_path):
    rows = "a,12.345,Café,four|pâte,1,permanent,NC,2026-02-01\nb,9.5,,,,,,"
    path = save(tmp_path, "ads.csv", f"ad_id,wage,{OTHERS.replace(';', ',')}\n{rows}\n")
    theirs = save(tmp_path, "theirs.csv", "Réf;title\na;Café\n".encode(encoding))
    book = workbook(tmp_path / "ads.xlsx", ads=[["ad_id"], ["a"]])
    expected = read(path)
    with remembering(f"Réf;Salaire;{OTHERS}", ["wage"], **MAPPED | {"encoding": encoding}):
        assert read_table(path, ADS).equals(expected)
        assert read_table(theirs, ADS).row(0) == ("a", "Café")
        assert read_table(book, ADS).row(0) == ("a",)


def test_a_lost_column_is_refused_only_beside_an_unread_header(tmp_path):
    def ads(headers, **settings):
        cells = ",".join("1" for _ in headers.split(","))
        return read(save(tmp_path, "ads.csv", f"{headers}\n{cells}\n"), **settings).columns

    with remembering("ad_id;wage;contract;url", ["wage", "contract"], ["url"]):
        assert ads("ad_id,URL,gender,Unnamed: 0") == ["ad_id"]
        assert ads("ad_id,wage,contract,Lohn") == ["ad_id", "wage", "contract"]
        with pytest.raises(InvalidInputError, match=r"lacks wage, which .* reads 'Lohn'; set col"):
            ads("ad_id,contract,url,Lohn")
        with pytest.raises(InvalidInputError, match=r"lacks contract, which .* 'contracts'"):
            ads("ad_id,wage,contracts")
        assert ads("ad_id,contract,Lohn", columns={"wage": "Lohn"})[1] == "wage"
        assert ads("ad_id,contract,Lohn", absent=["wage"]) == ["ad_id", "contract"]


def test_a_released_model_is_guarded_by_its_features(open_ads, seekers, tmp_path):
    folder = shutil.copytree(ROOT / "tests/promises/formats/1/model", tmp_path / "model")
    german = open_ads[:5].rename({"latitude": "Breite", "longitude": "Länge"})
    path = as_csv(german, tmp_path / "ads.csv")
    line = refusal("shard", folder, "--ads", path, "--out", tmp_path / "shards")
    assert "lacks latitude, longitude, which" in line and "reads 'Breite', 'Länge'" in line
    assert 'columns.latitude = "HEADER"' in line and 'absent = ["latitude", "longitude"]' in line
    titled = as_csv(seekers[:5].drop("occupation", "gender").with_columns(url=1), path)
    with reading_for(Model.open(folder)):
        assert len(read_table(titled, SEEKERS)) == 5
