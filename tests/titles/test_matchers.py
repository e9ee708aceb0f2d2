"""One contract for every matcher, then what is particular to some."""

import random

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from muse_jobs import InvalidInputError
from muse_jobs.occupations.cleaning import Cleaner
from muse_jobs.occupations.methods import MatcherName
from muse_jobs.text.encoder import DEFAULT_ENCODER, TextEncoder
from muse_training.occupations import evaluation, report
from muse_training.occupations.building import FittedMatcher
from muse_training.occupations.cache import CachedEncoder
from muse_training.occupations.calibration import hold_out
from muse_training.occupations.encoder_export import load_encoder
from muse_training.occupations.taxonomy import read_taxonomy
from muse_training.settings import TitleSettings
from tests.titles.trades import trades, write_compounds, write_taxonomy

MATCHERS = [
    pytest.param(name, marks=[pytest.mark.slow] * name.needs_encoder) for name in MatcherName
]


def build(path, name="hybrid", corrections=None, **options):
    own = TitleSettings(matcher=name, **options)
    return FittedMatcher.of(read_taxonomy(path), own, corrections).matcher


def jobs(matcher, *titles):
    return [each and each.occupation.removeprefix("urn:job:") for each in matcher.matches(titles)]


@pytest.fixture(scope="module", params=MATCHERS)
def matcher(request, taxonomy):
    return build(taxonomy, request.param)


def test_a_label_is_its_occupation_and_is_named_in_its_language(matcher):
    table = trades()
    for language in ("fr", "de"):
        found = matcher.matches(table[language].to_list())
        assert [each[:2] for each in found] == table["occupation", language].rows()


@pytest.mark.parametrize(
    ("plain", "messy"),
    [
        ("boulanger", "BOULANGER (H/F)"),
        ("boulanger", "Boulanger / Boulangère confirmé(e) en CDI à Lyon"),
        ("électricien", "electricien f/h - CDD 35h - Paris 75011"),
        ("Bäcker", "Bäcker/in (m/w/d) in Vollzeit, München"),
        ("Gärtner", "  GARTNER\u00a0(w/m/x) 80-100%"),
        ("web developer", "Senior Web Developer | Full-time | London"),
        ("nurse", "Nurse (Junior), Market Harborough"),
        ("accountant", "Leeds - Accountant (12 month contract)"),
    ],
)
def test_the_mess_around_a_title_changes_nothing(matcher, plain, messy):
    clean, noisy = matcher.candidates([plain, messy], 3)
    assert noisy == clean


@pytest.mark.parametrize(
    "name", [pytest.param("hybrid", marks=pytest.mark.slow), "lexical", "fuzzy"]
)
def test_a_typing_error_does_not_decide_the_match(taxonomy, name):
    found = build(taxonomy, name).candidates(["electrican", "pharmacits", "Krankenpflger"], 1)
    assert [each[0].occupation[8:] for each in found] == ["electrician", "pharmacist", "nurse"]


def test_emptiness_and_gibberish_get_no_match(matcher):
    titles = "", " ", "(H/F)", "12345", "?!", "xqzt vvbk", "asdfghjkl", "zzzzzzzz", "🙂"
    titles += "Senior", "Urgent - CDI", "inconnu"
    assert matcher.matches(titles) == [None] * len(titles)
    assert len(matcher.candidates(["xqzt vvbk"], 5)[0]) == 5


@settings(max_examples=40)
@given(st.lists(st.text(max_size=30), max_size=4))
def test_any_text_gets_ordered_chances_whatever_its_neighbours(matcher, titles):
    for title, found in zip(titles, matcher.candidates(titles, 100), strict=True):
        chances = [each.confidence for each in found]
        assert chances == sorted(chances, reverse=True) and 0 <= sum(chances) <= 1 + 1e-9
        assert len({each.occupation for each in found}) == len(found) in (0, 66)
        alone = [each.confidence for each in matcher.candidates([title], 100)[0]]
        assert chances == pytest.approx(alone, abs=1e-4)


def test_words_that_belong_to_a_label_are_not_taken_for_noise(tmp_path):
    labels = (
        "stage manager",
        "manager",
        "senior lecturer",
        "lecturer",
        "intern",
        "reading tutor",
        "tutor",
    )
    pl.DataFrame({"occupation": labels, "label": labels}).write_csv(tmp_path / "t.csv")
    matcher = build(tmp_path / "t.csv", "lexical")
    assert jobs(matcher, *labels, "senior manager") == [*labels, "manager"]


def test_real_words_are_not_respelt_or_taken_for_places(tmp_path):
    labels = "model maker", "baker", "controller", "designer", "stage hand", "van washer", "driver"
    pl.DataFrame({"occupation": labels, "label": labels}).write_csv(tmp_path / "t.csv")
    clean = build(tmp_path / "t.csv", "lexical").cleaner
    titles = "maler", "bauer", "pest controller", "stage designer"
    assert [clean(title) for title in (*titles, "Driver - Van")] == [*titles, "driver van"]


def test_a_generic_word_is_no_confident_match_for_the_one_occupation_that_lists_it(tmp_path):
    rows = [f"{n},subject{chr(97 + n % 26)}{n} teacher,1" for n in range(80)]
    rows += ["0,teacher,0", "0,don,0"]
    (tmp_path / "t.csv").write_text("\n".join(["occupation,label,preferred", *rows]))
    assert jobs(build(tmp_path / "t.csv", "lexical"), "teacher", "don") == [None, "0"]


@pytest.mark.slow
def test_a_label_of_several_occupations_is_shared_unless_one_prefers_it(tmp_path):
    rows = "1,waiter,1", "1,server,0", "2,host,1", "2,server,0", "2,waiter,0", "3,cook,1"
    (tmp_path / "t.csv").write_text("\n".join(["occupation,label,preferred", *rows]))
    server, waiter = build(tmp_path / "t.csv", "lexical").candidates(["server", "waiter"], 2)
    assert {each.occupation for each in server} == {"1", "2"} and server[1].confidence > 0.1
    assert waiter[0].occupation == "1" and waiter[0].confidence > 0.9
    assert "server" not in build(tmp_path / "t.csv", "dense").labels.table["text"]


@pytest.mark.slow
def test_dense_keeps_an_acronym_that_the_taxonomy_lacks_unless_all_is_in_capitals(taxonomy):
    cleaner = build(taxonomy, "dense").cleaner
    assert cleaner("Senior ICT Trainer, CDI") == "ICT trainer"
    assert cleaner("ICT TRAINER") == cleaner("Ict trainer") == "ict trainer"


@pytest.mark.slow
def test_the_encoder_reads_a_language_that_the_taxonomy_lacks(tmp_path):
    english, table = write_taxonomy(tmp_path / "en.parquet", ["en"]), trades()

    def right_and_wrong(name):
        found = build(english, name).matches(table["fr"].to_list())
        pairs = zip(found, table["occupation"], strict=True)
        verdicts = [each.occupation == code for each, code in pairs if each]
        return sum(verdicts), len(verdicts) - sum(verdicts)

    lexical, _ = right_and_wrong("lexical")
    for name in ("hybrid", "dense"):
        right, wrong = right_and_wrong(name)
        assert right > max(1.25 * lexical, 20, 3 * wrong)


def test_synonyms_are_learned_and_confidence_is_a_chance(tmp_path):
    compounds = read_taxonomy(write_compounds(tmp_path / "t.csv"))
    lexical, fuzzy = (
        report.scores_of(
            evaluation.on_held_out_labels(compounds, TitleSettings(matcher=name)).rows, 0
        )
        for name in ("lexical", "fuzzy")
    )
    assert lexical.top_1 > fuzzy.top_1 + 0.1
    assert lexical.at_threshold.mean_confidence == pytest.approx(lexical.top_1, abs=0.12)


def test_a_held_out_label_takes_its_near_copies_with_it():
    rows = [
        (str(job), label, label.startswith("main"))
        for job in range(30)
        for label in (f"main{job}", f"{job}xconducteur", f"{job}xconductrice", "shared")
    ]
    labels = pl.DataFrame(rows, ["occupation", "label", "preferred"], orient="row")
    asked, kept = hold_out(labels, "label", 5, seed=0)
    gone = labels.filter(~kept)
    assert len(asked) == 5 and set(gone["occupation"]) == set(asked["occupation"])
    assert len(gone) == 10 and gone["label"].str.contains("conduct").all()


def test_corrections_win_and_can_deny_a_match(taxonomy, tmp_path):
    path = tmp_path / "corrections.csv"
    path.write_text("title,occupation\nBoulanger,urn:job:cook\nxqzt,urn:job:nurse\nmaçon,\n")
    matcher = build(taxonomy, "lexical", path)
    titles = "boulanger (H/F)", "XQZT", "Macon", "Bäcker"
    assert jobs(matcher, *titles) == ["cook", "nurse", None, "baker"]
    for rows, message in (
        ("a,urn:job:spy", "row 1: occupation is not in the taxonomy"),
        ("a,urn:job:cook\nA,urn:job:nurse", "row 1: title is given two occupations"),
    ):
        path.write_text(f"title,occupation\n{rows}\n")
        with pytest.raises(InvalidInputError, match=message):
            build(taxonomy, "lexical", path)


@pytest.mark.slow
def test_the_export_agrees_with_sentence_transformers_padded_or_not():
    texts = [*trades()["fr"], *trades()["de"], "ممرض", "très long " * 200]
    encoder = CachedEncoder.of(DEFAULT_ENCODER).text_encoder
    found = encoder.encode(texts)
    expected = load_encoder(DEFAULT_ENCODER).encode(texts, normalize_embeddings=True)
    assert (found * expected).sum(axis=1).min() > 0.98
    np.testing.assert_allclose(
        np.vstack([encoder.encode([each]) for each in texts[:9]]), found[:9], atol=1e-6
    )
    ids = np.array([encoder.tokenizer.encode(texts[0]).ids])
    padded = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    padded = {name: np.pad(array, ((0, 0), (0, 7))) for name, array in padded.items()}
    assert encoder.network(padded)["vectors"][0] @ found[0] > 0.999


@pytest.mark.slow
def test_only_labels_not_seen_before_are_encoded(monkeypatch):
    encoder, encoded, encode = CachedEncoder.of(DEFAULT_ENCODER), [], TextEncoder.encode
    first = encoder.label_vectors(["one label", "another label"])
    monkeypatch.setattr(
        TextEncoder, "encode", lambda self, texts, _: encoded.extend(texts) or encode(self, texts)
    )
    second = encoder.label_vectors(["another label", "a third label", "one label"])
    assert encoded == ["a third label"]
    np.testing.assert_array_equal(second[[2, 0]], first)


def test_a_typing_error_is_corrected_to_the_commonest_word_that_is_one_error_away():
    rng = random.Random(0)
    words = ["".join(rng.choices("bcp", k=rng.randint(6, 9))) for _ in range(1_200)]
    known, typed = list(dict.fromkeys(words[:600])), words[600:]
    cleaner = Cleaner(spellings={word: word for word in known})
    corrected = 0
    for word in (word for word in typed if len(word) >= 7 and word not in known):
        expected = next((each for each in known if OSA.distance(each, word) == 1), word)
        assert cleaner(word) == expected
        corrected += expected != word
    assert corrected > 100
