"""Tables as commands write them."""

import csv

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.writers import require_writable, table_writer

TEXTS = st.text("=+-@;,|\t\r\n\" '1a", max_size=6)


def written(frame, path):
    with table_writer(path) as write:
        write(frame)
    return path


@given(TEXTS, st.lists(TEXTS, max_size=2))
def test_no_cell_is_a_formula_whichever_separator_a_spreadsheet_expects(common, text, items):
    schema = {"text": pl.String, "items": pl.List(pl.String), "kind": pl.Categorical}
    path = written(pl.DataFrame([(text, items, text)], schema, orient="row"), common / "cells.csv")
    for separator in ",;\t":
        with path.open(newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        starts = [cell for cell in cells if cell.lstrip(" ").startswith(tuple("=+-@"))]
        assert [cell for cell in starts if not cell.partition(",")[0][1:].isdigit()] == []


def test_plain_text_and_negative_ids_stay_as_they_are_and_parquet_changes_nothing(tmp_path):
    frame = pl.DataFrame(
        {
            "id": ["-42", "-4+2", "a-b", None],
            "skills": [["=A1", "b"], ["c", "+d"], ["\te"], None],
            "score": [-0.5, 1.0, None, 2.0],
        }
    )
    assert written(frame, tmp_path / "out.csv").read_text().splitlines() == [
        "id,skills,score",
        "-42,'=A1|b,-0.5",
        "'-4+2,c|+d,1.0",
        "a-b,'\te,",
        ",,2.0",
    ]
    assert pl.read_parquet(written(frame, tmp_path / "out.parquet")).equals(frame)


def test_an_input_or_a_folder_is_never_the_output(tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "seekers.csv")
    with pytest.raises(InvalidInputError, match="would overwrite"):
        require_writable(tmp_path / "link.csv", None, tmp_path / "seekers.csv")
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InvalidInputError, match="this is a folder"):
        require_writable(tmp_path / "folder.csv")
