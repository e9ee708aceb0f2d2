"""Requests and files agree on the text that they accept, and stored text is never refused."""

import random
import sys
import unicodedata
from datetime import date

import polars as pl
import pytest

from muse_jobs import Ad, InvalidInputError, Seeker, StoredSeeker
from muse_jobs.io.tables.reading import read_reporting, read_table
from muse_jobs.schema.columns import ADS, SEEKERS, TAXONOMY, TITLES, WHITESPACE
from muse_jobs.schema.marks import MAY_HAVE_LONG_RUN, has_long_run
from muse_jobs.schema.messages import (
    read_ad,
    read_seeker,
    read_stored_ad,
    read_stored_seeker,
)
from tests.core.table_files import read, save

RUN = "\u0301\u0323" * 16
MARKS = "\u0301\u0323\u0344\u034f\u0f73\u0f77\u3099\uff9e\U0001d165\U000e0100"
OTHERS = "a1\0\x1c\x1f \n\u00a0\u2000\u200b\u00ad\u0958\u0e33\u1f87\ufdfa\U0001d160\u1100\u1161🙂"


def odd_text(rng):
    """At most 200 characters, so that only what they turn into can be too long."""
    kinds = rng.choices([MARKS, OTHERS, OTHERS], k=rng.randint(1, 4))
    counts = [1, 1, 1, 2, 5, 9, 10, 15, 16, 30, 31, 70, 101]
    return "".join(rng.choice(kind) * rng.choice(counts) for kind in kinds)[:200]


def longest_run(text):
    longest = run = 0
    for each in unicodedata.normalize("NFKD", text):
        if each not in "\u200b\u00ad":
            run = run + 1 if unicodedata.category(each)[0] == "M" else 0
            longest = max(longest, run)
    return longest


def test_a_run_is_counted_with_the_text_decomposed_and_without_what_is_invisible():
    rng = random.Random(0)
    texts = [odd_text(rng) for _ in range(3_000)]
    long = [longest_run(text) > 30 for text in texts]
    assert 500 < sum(long) < 2_500
    assert list(map(has_long_run, texts)) == long
    assert pl.Series(texts).filter(long).str.contains(MAY_HAVE_LONG_RUN).all()


def test_no_character_hides_marks_or_is_a_space_only_to_one_reader():
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    for each in filter(unicodedata.decomposition, characters):
        for text in (f"\u1f87{each * count}\u0e33" for count in (8, 9, 31)):
            assert has_long_run(text) == (longest_run(text) > 30), ascii(each)
    column = pl.Series(characters)
    assert set(column.filter(column.str.strip_chars() == "")) == set(WHITESPACE)


@pytest.mark.parametrize(
    "text",
    [
        "Người giúp việc",
        "རྒྱུ་སྤྱོད་ཧཱུྃ",
        "בְּרֵאשִׁ֖ית",
        "ผู้ช่วยพ่อครัว",
        "ﾃﾞｻﾞｲﾅｰ",
        "👩🏽‍🍳❤️" * 20,
        "a" + "\u200b" * 100,
    ],
    ids=range(7),
)
def test_real_writing_is_accepted(text):
    assert read_ad(Ad(title=text), "ad") == {"title": unicodedata.normalize("NFC", text)}


def request_row(reader, message):
    try:
        return reader(message, "")
    except InvalidInputError:
        return None


@pytest.mark.parametrize("name", ["ad_id", "region", "tags"])
def test_a_request_and_a_file_accept_the_same_and_read_it_alike(name, tmp_path):
    rng, path = random.Random(name), tmp_path / "ads.parquet"
    verdicts = set()
    for _ in range(250):
        value = [odd_text(rng), "b"] if name == "tags" else odd_text(rng)
        cells, problems = {"ad_id": "a", name: value}, []
        pl.DataFrame([cells]).write_parquet(path)
        rows = read_reporting(path, ADS, problems.append).frame.to_dicts()
        row = request_row(read_ad, Ad(**cells))
        accepted = bool(row and row["ad_id"])
        assert accepted == (not problems), ascii(value)
        assert not accepted or rows == [row] == [row | read_ad(Ad(**row), "")], ascii(value)
        verdicts.add(accepted)
    assert verdicts == {True, False}


def test_whatever_was_stored_gives_a_row_that_files_and_requests_accept(tmp_path):
    rng = random.Random(0)
    stored = [
        StoredSeeker(
            seeker=Seeker(
                seeker_id=f"{number}{RUN}",
                title=odd_text(rng) * 5,
                occupation=odd_text(rng),
                skills=[odd_text(rng), "b"],
                age=rng.choice([30, 300]),
            ),
            gender=odd_text(rng),
        )
        for number in range(500)
    ]
    rows = list(map(read_stored_seeker, stored))
    table = pl.DataFrame(rows, infer_schema_length=None)
    table.write_parquet(tmp_path / "seekers.parquet")
    assert read(tmp_path / "seekers.parquet", SEEKERS).to_dicts() == table.to_dicts()
    for each, row in zip(stored, rows, strict=True):
        del row["gender"]
        assert row["seeker_id"] == each.seeker.seeker_id
        assert request_row(read_seeker, each.seeker) in (None, row)
        assert request_row(read_seeker, Seeker(**row)) is not None


def test_a_stored_ad_loses_only_what_is_past_a_limit():
    ad = Ad(ad_id="a", title="\u0958" * 1_000, text=f"o{RUN * 1_500} cook", closes="1970-01-03")
    assert read_stored_ad(ad) == {
        "ad_id": "a",
        "title": "\u0915\u093c" * 500,
        "text": unicodedata.normalize("NFC", f"o{RUN[:8]} cook"),
        "closes": 2,
    }


@pytest.mark.parametrize(
    ("name", "content", "schema", "where"),
    [
        ("a.csv", f"ad_id,text\na,b\nc,o{RUN * 1_500}", ADS, "row 2: text"),
        ("a.csv", f"ad_id,tags\na,b|o{RUN}", ADS, "row 1: tags"),
        ("a.jsonl", f'{{"ad_id": "a", "skills": ["b", "o{RUN}"]}}', ADS, "row 1: skills"),
        ("a.csv", f"seeker_id,gender\na,{RUN}", SEEKERS, "row 1: gender"),
        ("a.csv", f"title\no{RUN}", TITLES, "row 1: title"),
        ("a.csv", f"occupation,label\na,o{RUN}", TAXONOMY, "row 1: label"),
    ],
    ids=range(6),
)
def test_a_file_with_a_long_run_is_refused(name, content, schema, where, tmp_path):
    with pytest.raises(InvalidInputError, match=f"{where} must have at most 30 combining marks"):
        read(save(tmp_path, name, content), schema)


def test_a_file_has_no_day_that_a_request_could_not_give(tmp_path):
    with pytest.raises(InvalidInputError, match="row 1: opens must be a date"):
        read(save(tmp_path, "ads.csv", "ad_id,opens\na,0000-01-01"))
    days = pl.DataFrame({"ad_id": ["a", "b", "c"], "closes": [date.min, date.max, None]})
    days.write_parquet(path := tmp_path / "ads.parquet")
    assert read(path).equals(days)
    for kind in (pl.Date, pl.Datetime("ms")):
        days.with_columns(pl.col("closes").dt.offset_by("1d").cast(kind)).write_parquet(path)
        with pytest.raises(InvalidInputError, match="row 2: closes must be in a year from 1 to"):
            read(path)


def test_a_header_with_a_long_run_of_marks_is_refused(tmp_path):
    (path := tmp_path / "ads.csv").write_text("ad_id,o" + "\u0301\u0323" * 200_000 + "\na,b\n")
    with pytest.raises(InvalidInputError, match="a header must have at most 30 combining marks"):
        read_table(path, ADS)
