import json

import polars as pl
import pytest

from muse_training.occupations.report import scores_of
from tests.support import refusal, succeed
from tests.titles.trades import write_compounds

TITLES = ["  Boulanger (H/F) ", "xqzt vvbk", None, "=Bäcker", "  Boulanger (H/F) "]


@pytest.fixture
def files(taxonomy, tmp_path):
    pl.DataFrame({"id": range(5), "Title": TITLES}).write_parquet(tmp_path / "in.parquet")
    return "titles", "match", "--taxonomy", taxonomy, "--in", tmp_path / "in.parquet"


@pytest.mark.slow
def test_match_gives_every_title_a_row_as_it_was_typed(files, tmp_path):
    result = succeed(*files, "--out", tmp_path / "out.parquet")
    assert "3 of 5 titles" in result.stdout and "━" not in result.stderr
    found = pl.read_parquet(tmp_path / "out.parquet")
    assert found.columns == ["title", "occupation", "label", "rank", "score"]
    assert found["title"].to_list() == TITLES
    assert found["label"].to_list() == ["boulanger", None, None, "Bäcker", "boulanger"]


def test_top_lists_candidates_whatever_their_confidence_and_csv_holds_no_formula(files, tmp_path):
    succeed(*files, "--matcher", "lexical", "--top", 3, "--out", tmp_path / "out.csv")
    found = pl.read_csv(tmp_path / "out.csv")
    assert found.filter(title="xqzt vvbk")["rank"].to_list() == [1, 2, 3]
    assert found.filter(title="'=Bäcker")["occupation"][0] == "urn:job:baker"


def test_a_blank_title_keeps_its_row_and_the_input_is_never_overwritten(taxonomy, tmp_path):
    (tmp_path / "in.csv").write_text("title\ncook\n\nnurse\n")
    command = "titles", "match", "--taxonomy", taxonomy, "--in", tmp_path / "in.csv"
    succeed(*command, "--matcher", "lexical", "--out", tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["label"].to_list() == ["cook", None, "nurse"]
    assert "would overwrite" in refusal(*command, "--out", tmp_path / "in.csv")


@pytest.mark.slow
def test_bad_input_is_one_line_and_no_output(files, tmp_path):
    out = "--out", tmp_path / "out.csv"
    (tmp_path / "encoder").mkdir()
    line = refusal(*files, *out, "--encoder", tmp_path / "encoder")
    assert "cannot be loaded" in line and "--matcher lexical" in line
    assert "no label in 'xx'; it has de, en, fr" in refusal(*files, *out, "--language", "xx")
    pl.DataFrame({"title": ["cook", "x" * 2**20]}).write_parquet(tmp_path / "in.parquet")
    assert "row 2: title must have at most 1,000 characters" in refusal(*files, *out)
    assert not (tmp_path / "out.csv").exists()


def test_scores_agree_with_a_case_worked_by_hand():
    rows = pl.DataFrame({"rank": [1, 1, 2, 10, None], "confidence": [0.9, 0.3, 0.7, 0.5, -1]})
    scores = scores_of(rows, 0.5)
    assert (scores.top_1, scores.top_5, scores.mrr) == pytest.approx((0.4, 0.6, 2.6 / 5))
    assert tuple(dict(scores.at_threshold).values()) == pytest.approx((0.5, 0.6, 1 / 3, 0.7))


def evaluated(out, *options):
    result = succeed("titles", "evaluate", "--out", out, *options)
    return json.loads((out / "report.json").read_text()), result


def test_evaluate_reads_answers_and_keeps_hostile_text_as_text(taxonomy, tmp_path):
    rows = "cook,urn:job:cook,<b>$x^$", "Koch,urn:job:nurse|urn:job:cook,de", "spy,urn:job:spy,de"
    (tmp_path / "in.csv").write_text("\n".join(["title,answers,language", *rows]))
    options = "--taxonomy", taxonomy, "--in", tmp_path / "in.csv", "--matcher", "lexical"
    numbers, result = evaluated(tmp_path, *options)
    assert {name: each["top_1"] for name, each in numbers["languages"].items()} == {
        "<b>$x^$": 1,
        "de": 0.5,
    }
    assert "1 titles have an occupation that the taxonomy lacks" in result.stderr
    page = (tmp_path / "report.html").read_text()
    assert "<b>" not in page and page.count("&lt;b&gt;$x^$") == 2 and "<svg" in page


@pytest.mark.slow
def test_evaluate_holds_labels_out_or_searches_across_languages(taxonomy, tmp_path):
    compounds = write_compounds(tmp_path / "t.csv")
    numbers, _ = evaluated(tmp_path, "--taxonomy", compounds, "--matcher", "fuzzy")
    assert set(numbers["languages"]) == {"aa", "bb"} and 0 < numbers["overall"]["top_1"] < 0.9
    options = "--taxonomy", taxonomy, "--from-language", "en", "--matcher", "dense"
    numbers, _ = evaluated(tmp_path, *options)
    assert [each["titles"] for each in numbers["languages"].values()] == [66, 66]
    assert 0.4 < numbers["overall"]["top_1"] < numbers["overall"]["top_5"]


@pytest.mark.slow
def test_the_benchmark_scores_both_encoders(taxonomy):
    figures = json.loads(succeed("titles", "benchmark", "--taxonomy", taxonomy).stdout)
    ours, theirs = (figures[name]["top_1"] for name in ("exported", "sentence_transformers"))
    assert ours == pytest.approx(theirs, abs=0.05) and ours > 0.4
