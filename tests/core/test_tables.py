from datetime import date, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from muse_jobs import InvalidInputError
from muse_jobs.io.tables.dataset import distinct_pairs, read_dataset
from muse_jobs.io.tables.reading import check_table, read_table
from muse_jobs.schema.columns import ADS, SEEKERS
from tests.support import as_csv


def write(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


@pytest.mark.parametrize("schema", [SEEKERS, ADS], ids=lambda schema: schema.name)
def test_csv_and_parquet_read_alike(small_data, schema, tmp_path):
    from_parquet = read_table(small_data / f"{schema.name}.parquet", schema)
    from_csv = read_table(as_csv(from_parquet, tmp_path / "table.csv"), schema)
    no_empty_lists = pl.col(pl.List(pl.String)).fill_null([])
    assert_frame_equal(
        from_csv.with_columns(no_empty_lists), from_parquet.with_columns(no_empty_lists)
    )


def test_cells_keep_their_meaning(tmp_path):
    text = "\ufeffad_id,skills,wage,remote,opens,notes\r\n007, a | b |,0,Yes,2026-01-31,x\r\n"
    text += "7,,,,,\r\n"
    assert read_table(write(tmp_path, "ads [1].csv", text), ADS).rows() == [
        ("007", ["a", "b"], 0.0, True, date(2026, 1, 31)),
        ("7", None, None, None, None),
    ]


def test_empty_rows_and_the_spelling_of_headers_change_nothing(tmp_path):
    path = write(tmp_path, "ads.csv", "Ad ID, wage,Experience Months\na,9,3\n,,\n\n")
    assert read_table(path, ADS).to_dicts() == [{"ad_id": "a", "wage": 9, "experience_months": 3}]


def test_parquet_types_of_other_tools_are_accepted(tmp_path):
    pl.DataFrame(
        {
            "ad_id": [1.0, 2.0],
            "skills": [[3, 4], []],
            "contract": pl.Series(["CDI", None], dtype=pl.Categorical),
            "remote": [1, 0],
            "opens": [datetime(2026, 1, 31, 23, 59), None],
            "text": [None, None],
        }
    ).write_parquet(tmp_path / "ads.parquet")
    assert read_table(tmp_path / "ads.parquet", ADS).rows() == [
        ("1", ["3", "4"], None, "CDI", True, date(2026, 1, 31)),
        ("2", [], None, None, False, None),
    ]


@pytest.mark.parametrize("read", [read_table, check_table])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title\ncook\n", "missing column ad_id"),
        ("ad_id,latitude\na,1\n", "missing column longitude"),
        ("ad_id\na\nb\na\n", "row 3: ad_id is a duplicate, found 'a'"),
        ("ad_id,title\na,x\n,y\n", "row 2: ad_id is empty"),
        ("ad_id,latitude,longitude\na,91,0\n", "row 1: latitude must be a number from -90 to 90"),
        (
            "ad_id,latitude,longitude\na,1,\n",
            "row 1: latitude and longitude must be given together",
        ),
        ("ad_id,wage\na,1\nb,NaN\n", "row 2: wage must be a number from 0 to 10,000,000"),
        ("ad_id,wage\na,inf\n", "row 1: wage must be a number from"),
        ("ad_id,wage\na,twelve\n", "row 1: wage must be a number, found 'twelve'"),
        ("ad_id,remote\na,perhaps\n", "row 1: remote must be true or false"),
        ("ad_id,opens\na,01/02/2026\n", "row 1: opens could have the day or the month first"),
        ("ad_id,opens\na,26-01-02\n", "row 1: opens must be a date written YYYY-MM-DD"),
        ("ad_id,opens,closes\na,2026-02-01,2026-01-01\n", "row 1: closes must not precede opens"),
        (f"ad_id,title\na,{'x' * 1001}\n", "row 1: title must have at most 1,000 characters"),
        (f"ad_id,tags\na,{'x|' * 257}\n", "row 1: tags must have at most 256 items"),
        ("ad_id,wage\na,1\n\n,\na,2\n", "row 4: ad_id is a duplicate"),
        ("ad_id,wage,wage\na,1,2\n", "two columns are named wage"),
        ("ad_id,title\n", "the table has no rows"),
        ("", "the file is empty"),
        ("ad_id,title\na,b,c\n", "row 1: has more cells than the header"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_table_is_refused_in_one_line(read, text, message, tmp_path):
    with pytest.raises(InvalidInputError) as caught:
        read(write(tmp_path, "ads.csv", text), ADS)
    assert str(caught.value).startswith(str(tmp_path / "ads.csv"))
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_nan_in_parquet_is_named_by_its_row_in_the_file(tmp_path):
    wages = [10.0] * 60_000 + [float("nan")]
    pl.DataFrame({"ad_id": range(len(wages)), "wage": wages}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(InvalidInputError, match="row 60001: wage must be left empty when unknown"):
        check_table(tmp_path / "a.parquet", ADS)


def test_a_file_that_is_not_parquet_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match=r"ads\.parquet: cannot be read"):
        read_table(write(tmp_path, "ads.parquet", "ad_id\n" * 20), ADS)


def dataset_with(folder, interactions):
    write(folder, "seekers.csv", "seeker_id\ns\n")
    write(folder, "ads.csv", "ad_id\na\nb\n")
    write(folder, "interactions.csv", "seeker_id,ad_id,kind,date\n" + interactions)
    return read_dataset(folder)


@pytest.mark.parametrize(
    ("interactions", "message"),
    [
        ("s,a,hire,\nt,a,hire,\n", "row 2: seeker_id is not in seekers.csv, found 't'"),
        ("s,c,hire,\n", "row 1: ad_id is not in ads.csv, found 'c'"),
        (
            "s,a,visit,\n",
            "row 1: kind must be application, hire, click, dismissal, shown or rating",
        ),
        ("s,a,click,\ns,b,rating,\n", "row 2: kind needs a rating"),
        ("s,a,hire,2026-01-01\ns,b,hire,\n", "row 2: date is empty"),
    ],
)
def test_interactions_must_agree_with_the_other_tables(interactions, message, tmp_path):
    with pytest.raises(InvalidInputError, match=f"interactions.csv, {message}"):
        dataset_with(tmp_path, interactions)


def test_an_application_and_its_hire_are_one_pair(tmp_path):
    dataset = dataset_with(tmp_path, "s,a,hire,2026-02-01\ns,a,application,2026-01-01\n")
    assert distinct_pairs(dataset.interactions).rows() == [("s", "a", date(2026, 1, 1), True)]
