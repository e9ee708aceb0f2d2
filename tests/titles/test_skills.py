"""Finding a taxonomy's skills in a text."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muse_jobs import InvalidInputError
from muse_jobs.skills.sentences import MOST_SENTENCES, sentences_of
from muse_training import api
from muse_training.occupations.skills import skill_matcher_of
from muse_training.occupations.taxonomy import read_taxonomy
from muse_training.settings import TitleSettings
from tests.support import refusal, succeed

SKILLS = """conceptUri,preferredLabel,altLabels,description
s:python,Python (computer programming),Python 3,Writing programs in Python.
s:sql,SQL,structured query language,Querying relational databases.
s:forklift,operate forklift,drive a forklift,Lift and move pallets with a forklift truck.
s:dough,knead dough,work dough,Work flour and water into bread dough.
s:weld,weld pipes,join pipes,Join metal pipes by welding.
s:budget,manage budgets,plan a budget,Plan and monitor spending.
s:team,work in teams,teamwork,Work well in a group.
s:wounds,dress wounds,bandage wounds,Clean and cover a patient's wounds.
s:hedges,prune hedges,trim hedges,Cut hedges and shrubs into shape.
s:german,speak German,German,Talk in German.
"""
AD = "We are a small firm.\n- You know Python and SQL.\n- You will operate forklifts. Tea is free."


@pytest.fixture(scope="module")
def esco(tmp_path_factory):
    (path := tmp_path_factory.mktemp("esco") / "skills_en.csv").write_text(SKILLS)
    return path


@pytest.fixture(scope="module", params=[pytest.param("hybrid", marks=pytest.mark.slow), "lexical"])
def matcher(request, esco):
    return skill_matcher_of(read_taxonomy(esco), TitleSettings(matcher=request.param))


def test_each_skill_comes_with_the_sentence_that_shows_it(matcher):
    assert {each.skill: each.sentence for each in matcher.find([AD])[0]} == {
        "s:python": "You know Python and SQL.",
        "s:sql": "You know Python and SQL.",
        "s:forklift": "You will operate forklifts.",
    }


def test_a_sentence_that_names_no_skill_gets_none(matcher):
    texts = [
        "We offer 25 days of holiday.",
        "Apply by Friday!",
        "Our office is in Leeds.",
        "",
        "42",
    ]
    texts += ["No experience of Python is needed.", "I have never had to operate forklifts."]
    assert matcher.find(texts) == [[]] * len(texts)
    assert matcher.find(["Not only Python"]) != [[]]


def test_the_end_of_a_long_list_is_read(matcher):
    found = matcher.find([", ".join([*(f"item {n}" for n in range(20)), "SQL"])])[0]
    assert [each.skill for each in found] == ["s:sql"]


@pytest.mark.slow
def test_the_encoder_finds_a_skill_in_other_words_and_languages(esco):
    texts = ["Welding of steel tubing", "Vous taillez les haies.", "Keep our spending on plan"]
    found = api.match_skills(texts, esco, top=1, download=True)
    assert found["skill"].to_list() == ["s:weld", "s:hedges", "s:budget"]


@settings(max_examples=25)
@given(st.lists(st.text(max_size=40) | st.just(AD), max_size=4))
def test_any_text_gets_ordered_chances_whatever_its_neighbours(matcher, texts):
    for text, found in zip(texts, matcher.candidates(texts, 100), strict=True):
        chances = [each.confidence for each in found]
        assert chances == sorted(chances, reverse=True) and all(0 <= each <= 1 for each in chances)
        assert len({each.skill for each in found}) == len(found) in (0, 10)
        alone = [each.confidence for each in matcher.candidates([text], 100)[0]]
        assert chances == pytest.approx(alone, abs=1e-3)


def test_a_text_is_cut_at_sentences_and_bullets_but_not_inside_a_name():
    text = "Use Node.js, e.g. with .NET. Speak German!\r\n\u2022 Weld \u2022 Weld"
    assert sentences_of(text) == ["Use Node.js, e.g. with .NET.", "Speak German!", "Weld"]
    assert sentences_of("Again\n" * 200 + "Last") == ["Again", "Last"]
    assert len(sentences_of("".join(f"Line {n}\n" for n in range(5_000)))) == MOST_SENTENCES


def test_the_command_gives_every_text_a_row_as_it_was_typed(esco, tmp_path):
    texts = [" =knead dough ", None, "Nothing here.", AD]
    pl.DataFrame({"Text": texts}).write_parquet(source := tmp_path / "in.parquet")
    command = "skills", "match", "--taxonomy", esco, "--matcher", "lexical", "--in", source
    result = succeed(*command, "--out", out := tmp_path / "out.parquet")
    assert "2 of 4 texts" in result.stdout
    found = pl.read_parquet(out)
    assert found.columns == ["text", "skill", "label", "rank", "score", "sentence"]
    assert found["text"].to_list() == [*texts, AD, AD]
    assert found["rank"].to_list() == [1, None, None, 1, 2, 3]
    succeed(*command, "--top", 4, "--out", out := tmp_path / "out.csv")
    found = pl.read_csv(out)
    assert found.filter(text="Nothing here.")["rank"].to_list() == [1, 2, 3, 4]
    assert found["sentence"][0] == "'=knead dough"
    assert "would overwrite" in refusal(*command, "--out", source)


def test_what_cannot_be_matched_is_refused_by_its_cause(esco):
    lexical = {"settings": {"titles": {"matcher": "lexical"}}}
    jobs = pl.DataFrame({"occupation": ["1"], "label": ["baker"]})
    french = {"titles": {"matcher": "lexical", "languages": ["fr"]}}
    for call, message in (
        (lambda: api.match_skills(["a"], jobs, **lexical), "the taxonomy names no skill"),
        (lambda: api.match_titles(["a"], esco, **lexical), "the taxonomy names no occupation"),
        (lambda: api.match_skills(jobs, esco, **lexical), "missing column text"),
        (lambda: api.match_skills(["x" * 50_001], esco, **lexical), "at most 50,000"),
        (lambda: api.match_skills(["a"], esco, settings=french), "no label in 'fr'; it has en"),
    ):
        with pytest.raises(InvalidInputError, match=message):
            call()
