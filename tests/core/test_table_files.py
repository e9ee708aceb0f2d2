"""Files as people save them give the clean file's table, or a message that names the cause."""

import gzip
import json
import zipfile
from datetime import date, datetime

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from muse_jobs import Ad, InvalidInputError
from muse_jobs.io.tables import reading
from muse_jobs.io.tables.reading import read_chunks, read_table
from muse_jobs.io.tables.settings import TableSettings, following
from muse_jobs.io.writers import table_writer
from muse_jobs.schema.columns import ADS, INTERACTIONS, TITLES
from muse_jobs.schema.messages import read_ad
from muse_training.occupations.taxonomy import read_taxonomy
from tests.core.table_files import read, rewritten, save, workbook

HEADER = ["ad_id", "title", "skills", "wage", "remote", "opens"]
ROWS = [
    ["007", "Pâtissier, nuit", ["pain", "four"], 12.345, True, date(2026, 1, 5)],
    ["a2", 'The "best" cook', None, 1234.5, False, date(2026, 2, 13)],
]
CSV = """ad_id,title,skills,wage,remote,opens
007,"Pâtissier, nuit",pain|four,12.345,true,2026-01-05
a2,"The ""best"" cook",,1234.5,false,2026-02-13
"""
FRENCH = """Offres du mois;;;;;;
;;;;;;
Ad ID;TITLE; Skills ;Wage;Remote;Opens;
007;Pâtissier, nuit;pain | four;12,345;Oui;05/01/2026;
;;;;;;
a2;"The ""best"" cook";;1\u202f234,50 €;FAUX;13/02/2026 08:30;
"""
TSV = """adId\ttitle\tskills\twage\tremote\topens
007\tPâtissier, nuit\t['pain' 'four']\t12.345\tja\t5. Januar 2026
a2\tThe "best" cook\t\t1,234.5\tnein\tFeb 13, 2026
"""
JSONL = "\n\n".join(
    json.dumps(
        {key: cell for key, cell in zip(HEADER, row, strict=True) if cell is not None}, default=str
    )
    for row in ROWS
)


def column(folder, name, cells, separator=";", **settings):
    lines = [f"ad_id{separator}{name}"] + [f'{n}{separator}"{c}"' for n, c in enumerate(cells)]
    return read(save(folder, "ads.csv", "\n".join(lines)), **settings)[name].to_list()


def assert_clean(table):
    assert table.select(HEADER).rows() == list(map(tuple, ROWS))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ads.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("ads.csv", CSV.replace("\n", "\r")),
        ("ads.csv", CSV.replace(",", ", ").replace(",  nuit", ", nuit")),
        ("ads.csv", "sep=,\n" + CSV + "  \n,,,,,\n"),
        ("ads.csv", CSV.replace("â", "a\u0302").replace(" nuit", "\u00a0nuit")),
        ("ads.csv", FRENCH),
        ("ads.csv.gz", FRENCH),
        ("ads.tsv", TSV),
        ("ads.jsonl", JSONL),
        ("ads.ndjson.gz", "\ufeff" + JSONL.replace('["pain", "four"]', '"pain|four"')),
    ],
    ids=range(10),
)
def test_text_files_give_the_clean_table(name, text, tmp_path):
    assert_clean(read(save(tmp_path, name, text)))


def test_workbooks_and_parquet_give_the_clean_table_gzipped_or_not(tmp_path):
    book = workbook(tmp_path / "a.xlsx", notes=[["Read me"]], export=[["Ads"], [], HEADER, *ROWS])
    pl.DataFrame(ROWS, HEADER, orient="row").write_parquet(tmp_path / "a.parquet")
    for path in (book, tmp_path / "a.parquet"):
        assert_clean(read(path))
        assert_clean(read(save(tmp_path, f"{path.name}.gz", path.read_bytes())))


def test_an_encoding_is_given_and_never_guessed(tmp_path):
    for encoding in ("cp1252", "utf-16"):
        path = save(tmp_path, "ads.csv", CSV.encode(encoding))
        with pytest.raises(InvalidInputError, match=r"not utf-8 text; set encoding.*tables\.ads"):
            read(path)
        assert_clean(read(path, encoding=encoding))


@pytest.mark.parametrize(
    ("cells", "options", "numbers"),
    [
        (["1,234", "12,5"], {}, [1.234, 12.5]),
        (["1.234", "12,5"], {}, [1234, 12.5]),
        (["1,234", "12.5"], {}, [1234, 12.5]),
        (["1.234", "12,5"], {"separator": ","}, [1234, 12.5]),
        (["1.234", "12"], {"separator": ","}, [1.234, 12]),
        (["1.234", "1,234"], {"decimal": ","}, [1234, 1.234]),
        (["1.234", "1,234"], {"decimal": "."}, [1.234, 1234]),
        (["0,125", "1.234,5", "1'234.5", "$9", "1,2E+01"], {}, [0.125, 1234.5, 1234.5, 9, 12]),
        (["NA", "n/c", "9"], {"missing": ["na", "n/c"]}, [None, None, 9]),
        (["SMIC", "12,5"], {"values": {"wage": {"smic": 11.885}}}, [11.885, 12.5]),
    ],
)
def test_numbers(cells, options, numbers, tmp_path):
    assert column(tmp_path, "wage", cells, **options) == numbers


def test_coordinates_have_no_thousands(tmp_path):
    path = save(tmp_path, "ads.csv", "ad_id;latitude;longitude\na;48,856;\u22122.352\n")
    assert read(path).rows() == [("a", 48.856, -2.352)]


@pytest.mark.parametrize(
    "written",
    [
        *("2026/2/1", "2026.02.01", "20260201", "2026-02-01T23:30:00+01:00", "1 Feb 2026"),
        *("01-FEB-2026", "1er février 2026", "1 févr. 2026", "1. Februar 2026"),
        *("Sunday, February 1st, 2026", "dimanche 1 février 2026 9h30"),
    ],
)
def test_dates_that_are_clear(written, tmp_path):
    assert column(tmp_path, "opens", [written, ""]) == [date(2026, 2, 1), None]


@pytest.mark.parametrize(
    ("cells", "options", "first"),
    [
        (["01/02/2026", "13/02/2026"], {}, date(2026, 2, 1)),
        (["1/2/2026 3:04 PM", "2/13/2026"], {}, date(2026, 1, 2)),
        (["01.02.26"], {"dates": "day-first"}, date(2026, 2, 1)),
        (["01/02/2026"], {"dates": "month-first"}, date(2026, 1, 2)),
    ],
)
def test_dates_that_the_column_or_the_settings_settle(cells, options, first, tmp_path):
    assert column(tmp_path, "opens", cells, **options)[0] == first


@pytest.mark.parametrize(
    ("name", "cells", "options", "message"),
    [
        ("wage", ["9", "1.234"], {}, r"row 2: .* thousands, found '1.234'; set decimal"),
        ("wage", ["1,234"], {"separator": ","}, "row 1: wage could hold decimals or thousands"),
        ("wage", ["1.5", "1,5", "1.234"], {"separator": ","}, "row 3: wage could hold"),
        ("wage", ["12 50"], {}, "must be a number, found '12 50'"),
        ("wage", ["1,2,3"], {}, "must be a number"),
        ("wage", ["NA"], {}, "if that means unknown, set missing"),
        ("hours", ["37.5", "1,820"], {}, "row 2: hours must be a number from 0 to 168"),
        ("education", ["Bac"], {}, r"set values\.education under \[tables\.ads\]"),
        ("opens", ["01/02/2026"], {}, "month first, found '01/02/2026'; set dates"),
        ("opens", ["13/02/2026", "02/13/2026", "01/02/2026"], {}, "row 3: opens could have"),
        ("opens", ["02/13/2026"], {"dates": "day-first"}, "is not day-first"),
        ("opens", ["13/02/26"], {}, "a year of two digits, set dates"),
        ("opens", ["31/02/2026"], {}, "must be a date"),
        ("opens", ["46027"], {}, "a spreadsheet's count of days"),
        ("region", ["#REF!"], {}, "holds a spreadsheet's error"),
        ("skills", ["[['a']]"], {}, r"separate its items by \|"),
    ],
)
def test_an_unclear_cell_is_named_with_its_remedy(name, cells, options, message, tmp_path):
    with pytest.raises(InvalidInputError, match=message):
        column(tmp_path, name, cells, **options)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "ad_id,wage\na,1\nTotal,1\n", "row 2: ad_id marks a row of totals"),
        ("a.csv", "Ad ID,title\na,b\nAd ID,title\n", "row 2: ad_id repeats the header"),
        ("a.csv", "ad_id,title\n1.23457E+11,b\n", "row 1: ad_id was rounded by a spreadsheet"),
        ("a.csv", "ad_id,title,text\na,Cook, night,\n", "row 1: has more cells"),
        ("a.csv", "ad_id,title,text\na,Cook\nnight,\n", "row 1: has fewer cells"),
        ("a.csv", 'ad_id,title\na,b\nc,"d\ne,f\n', "row 2: a quote is left open"),
        ("a.csv", "Export\nref;titre\na;b\n", "the columns are 'ref', 'titre'; .*columns.ad_id"),
        ("a.jsonl", '[{"ad_id": "a"}]', "row 1: is not a JSON object"),
        ("a.jsonl", '{"ad_id": "a"}\n{"ad_id": "b",', "row 2: is not a JSON object"),
        ("a.jsonl", '{"ad_id": "a", "title": {"fr": "x"}}', "row 1: title must be text"),
        ("a.jsonl", '{"ad_id": "a", "title": "\\ud800"}', "is not utf-8 text"),
        (
            "a.jsonl",
            '{"ad_id": 1, "wage": 2.5}\n{"ad_id": 2, "wage": "1,234"}',
            "row 2: wage could",
        ),
        ("a.xlsx", CSV, "cannot be read as xlsx"),
        ("a.xls", CSV, r"must end in .*\.xlsx"),
        ("a.csv.GZ", CSV, "cannot be read"),
        ("a.csv.GZ", gzip.compress(CSV.encode())[:-12], "cannot be read"),
    ],
    ids=range(16),
)
def test_a_broken_file_is_refused_with_its_cause(name, content, message, tmp_path):
    with pytest.raises(InvalidInputError, match=message):
        read(save(tmp_path, name, content))


def test_an_id_that_a_float_rounded_is_refused(tmp_path):
    pl.DataFrame({"ad_id": [1.0, 2.0**53 + 1]}).write_parquet(tmp_path / "ads.parquet")
    with pytest.raises(InvalidInputError, match="row 2: ad_id is too long for the float"):
        read(tmp_path / "ads.parquet")


def test_every_chunk_is_read_by_what_the_whole_file_shows(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_ROWS_PER_BLOCK", 2)
    rows = "".join(f"{n};1.234;01/02/2026\n" for n in range(5))
    path = save(tmp_path, "ads.csv", f"ad_id;wage;opens\n{rows}y;12,5;02/13/2026\n")
    first = next(read_chunks(path, ADS, 2))
    assert first.rows() == [(n, 1234, date(2026, 1, 2)) for n in "01"]
    assert pl.concat(read_chunks(path, ADS, 2)).equals(read_table(path, ADS))
    path.write_text(path.read_text() + "z;12.5;\n")
    with pytest.raises(InvalidInputError, match="row 1: wage could hold"):
        next(read_chunks(path, ADS, 2))


def test_a_json_key_that_comes_late_is_in_every_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_ROWS_PER_BLOCK", 1)
    lines = '{"ad_id": 12345678901234567890}\n{"ad_id": 2, "tags": ["a|b", 3, null]}\n'
    chunks = read_chunks(save(tmp_path, "ads.jsonl", lines), ADS, 1)
    assert [each.rows() for each in chunks] == [
        [("12345678901234567890", None)],
        [("2", ["a|b", "3"])],
    ]


def test_a_true_number_is_not_read_by_the_setting_for_text(tmp_path):
    book = workbook(tmp_path / "ads.xlsx", ads=[["ad_id", "wage"], ["a", 1.234], ["b", "1.234"]])
    lines = '{"ad_id": "a", "wage": 1.234}\n{"ad_id": "b", "wage": "1.234"}'
    for path in (book, save(tmp_path, "ads.jsonl", lines)):
        assert read(path, decimal=",")["wage"].to_list() == [1.234, 1234]


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["ad_id", "wage", "opens"])
    book.active.append([7, "=6*2", datetime(2026, 1, 5, 23, 59)])
    book.active["A2"].number_format = "000"
    book.save(path := tmp_path / "ads.xlsx")
    with pytest.raises(InvalidInputError, match="row 1: has a formula that was never computed"):
        read(path)
    with zipfile.ZipFile(path) as archive:
        empty = archive.read("xl/worksheets/sheet1.xml").partition(b"</f>")[2].partition(b"</c>")[0]
    rewritten(path, b"</f>" + empty, b"</f><v>12</v>")
    assert read(path).rows() == [("007", 12, date(2026, 1, 5))]


def test_of_several_sheets_one_must_be_named(tmp_path):
    sheets = {"May": [["ad_id"], ["a"]], "June": [["ad_id"], ["b"]]}
    path = workbook(tmp_path / "ads.xlsx", **sheets)
    with pytest.raises(InvalidInputError, match="'May', 'June' could each be the table; set sheet"):
        read(path)
    with pytest.raises(InvalidInputError, match="has no sheet 'July'"):
        read(path, sheet="July")
    assert read(path, sheet="June").rows() == [("b",)]
    assert read(workbook(path, **sheets, Ads=[["ad_id"], ["c"]])).rows() == [("c",)]


def test_columns_and_values_map_alike_in_every_format(tmp_path):
    own = {"Réf": ["a"], "wage": [25_000], "Taux": [12], "Niveau": [1], "Permis": ["VL/PL"]}
    settings = {
        "columns": {"ad_id": "réf", "wage": "Taux", "education": "Niveau", "licences": "Permis"},
        "values": {"education": {"1": 3, "3": 5}, "licences": {"vl": "B", "B": "not this"}},
        "list_separator": "/",
    }
    frame = pl.DataFrame(own)
    for suffix in ("csv", "parquet", "ndjson"):
        getattr(frame, f"write_{suffix}")(path := tmp_path / f"ads.{suffix}")
        assert read(path, **settings).rows() == [("a", 12, 3, ["B", "PL"])]
    with pytest.raises(InvalidInputError, match="missing column 'Lieu', the settings' region"):
        read(path, columns={"ad_id": "Réf", "region": "Lieu"})


def test_a_kind_may_be_in_capitals_or_translated(tmp_path):
    path = save(tmp_path, "events.csv", "seeker_id,ad_id,kind\ns,a,HIRE\ns,a,Candidature\n")
    table = read(path, INTERACTIONS, values={"kind": {"candidature": "application"}})
    assert table["kind"].to_list() == ["hire", "application"]


def test_a_request_and_a_file_spell_text_alike(tmp_path):
    typed = "I\u0302le\u00a0de France"
    row = read_ad(Ad(ad_id=typed, region=typed, tags=[typed]), "ad")
    assert row == {"ad_id": typed, "region": "Île de France", "tags": ["Île de France"]}
    path = save(tmp_path, "ads.csv", f"ad_id,region,tags\n{typed},{typed},{typed}\n")
    assert read(path).to_dicts() == [row]


def test_a_lone_column_of_titles_keeps_its_commas_and_its_gaps(tmp_path):
    path = save(tmp_path, "titles.csv", "Title\n Cook, night\n\nExaminer, title\n\n\n")
    assert read(path, TITLES)["title"].to_list() == [" Cook, night", None, "Examiner, title"]


@hypothesis_settings(max_examples=40)
@given(
    st.lists(st.text('=+-@,;"\n\t a1', min_size=1).map(str.strip).filter(bool), min_size=1),
    st.floats(0, 1_000).map(lambda wage: round(wage, 3)),
)
def test_a_csv_that_we_wrote_reads_back(tmp_path_factory, texts, wage):
    frame = pl.DataFrame({"ad_id": [f"={n}" for n in range(len(texts))], "title": texts})
    frame, path = frame.with_columns(wage=wage), tmp_path_factory.getbasetemp() / "ours.csv"
    with table_writer(path) as write:
        write(frame)
    assert read_table(path, ADS).rows() == frame.rows()


def test_a_taxonomy_is_read_like_any_table(tmp_path):
    text = "Métiers\nCode;Libellé;Preferred\n0110;Officier;VRAI\n"
    save(tmp_path, "Taxonomy.CSV", text.encode("cp1252"))
    own = TableSettings(encoding="cp1252", columns={"occupation": "Code", "label": "Libellé"})
    with following({"taxonomy": own}):
        assert read_taxonomy(tmp_path).labels.rows() == [("0110", "und", "Officier", True)]
