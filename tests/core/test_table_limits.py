"""A file past a stated limit is refused before it fills the memory."""

import tracemalloc
import zipfile

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from muse_jobs import InvalidInputError
from muse_jobs.io.tables.reading import check_table
from muse_jobs.schema.columns import ADS
from muse_training.occupations.taxonomy import read_taxonomy
from tests.core.table_files import read, rewritten, save, workbook

HUGE = 20_000_000


def one_value_in_every_row(path, **options):
    rows = pa.DictionaryArray.from_arrays([0] * 20_000, ["x" * 2_000_000])
    table = pa.table({"ad_id": range(len(rows)), "text": rows})
    pq.write_table(table, path, dictionary_pagesize_limit=HUGE, write_statistics=False, **options)


def huge_sheet(path):
    rewritten(workbook(path, ads=[["ad_id"], ["ID"]]), b">ID<", b">" + b"x" * HUGE + b"<")


def text_of(start, repeated, times=HUGE):
    return lambda path: save(path.parent, path.name, start + repeated * times)


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.csv", text_of("ad_id\n", "x"), "row 1: a row has more than 1,000,000 characters"),
        ("a.csv", text_of("", "x"), "a row has more than"),
        ("a.csv", text_of('ad_id\n"', "a line of a text\n", HUGE // 17), "is a quote left open"),
        ("a.csv", text_of("ad_id", ",", 20_000), "more than 16,384 columns"),
        ("a.jsonl", text_of('{"ad_id": "', "x"), "row 1: a row has more than"),
        ("a.jsonl", text_of('{"ad_id": ', "[", 100_000), "not a JSON object"),
        ("a.csv.gz", text_of("ad_id", "\n"), "unpacks to more than 200 times its size"),
        ("a.xlsx", huge_sheet, "unpacks to more"),
        (
            "a.parquet",
            lambda path: pl.DataFrame({"ad_id": ["x" * HUGE]}).write_parquet(path),
            "unpacks",
        ),
        (
            "a.parquet",
            lambda path: pq.write_table(pa.table({"ad_id": pa.nulls(HUGE)}), path),
            "unpacks",
        ),
        ("a.parquet", one_value_in_every_row, "'text' has a value of more than"),
        (
            "a.parquet",
            lambda path: one_value_in_every_row(path, store_schema=False),
            "row 1: text must have at most 50,000",
        ),
    ],
    ids=range(12),
)
def test_a_file_past_a_limit_is_refused_without_being_held(name, make, message, tmp_path):
    make(tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInputError, match=message):
            check_table(tmp_path / name, ADS)
        assert tracemalloc.get_traced_memory()[1] < HUGE / 2
    finally:
        tracemalloc.stop()


def test_a_sheet_is_not_walked_past_its_last_possible_row(tmp_path):
    path = workbook(tmp_path / "ads.xlsx", ads=[["ad_id"], ["a"]])
    with pytest.raises(InvalidInputError, match="more than 1,048,576 rows"):
        read(rewritten(path, b'<row r="2"', b'<row r="999999999"'))


def test_a_zipped_taxonomy_is_not_unpacked_past_the_limit(tmp_path):
    with zipfile.ZipFile(tmp_path / "esco.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("occupations_fr.csv", "\n" * HUGE)
    with pytest.raises(InvalidInputError, match=r"esco\.zip: .*unpacks to more than 200 times"):
        read_taxonomy(tmp_path / "esco.zip")
