"""From a taxonomy, and any titles that its user has coded, to a matcher."""

from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.numeric.arrays import Array, Integers
from muse_jobs.occupations.labels import Labels
from muse_jobs.occupations.matcher import Matcher
from muse_jobs.occupations.methods import MatcherName
from muse_jobs.occupations.stored import MatcherCard, comparer_of, write_matcher
from muse_jobs.text.normalising import folded, gendered_forms, joined, words
from muse_training.occupations.cache import CachedEncoder
from muse_training.occupations.calibration import calibrate, examples_of, hold_out
from muse_training.occupations.learners import HybridLearner, Learner, LexicalLearner
from muse_training.occupations.priors import prior_of
from muse_training.occupations.taxonomy import Taxonomy
from muse_training.occupations.vocabulary import fit_cleaner, fit_parser

_CALIBRATION_TITLES = 1_200
_MOST_CODED_TITLES = 30_000
_EPOCHS = 4


def fit_matcher(
    taxonomy: Taxonomy,
    languages: list[str],
    coded: pl.DataFrame,
    name: MatcherName,
    encoder: CachedEncoder | None,
    folder: Path,
) -> None:
    """`coded` has a `title`, its `occupation` and how many times it is `coded` so."""
    dense = name is MatcherName.DENSE
    table = _searched(taxonomy.in_languages(languages).labels, as_published=dense)
    card = _card(name, table)
    table = pl.concat([table, _as_labels(coded, card, Labels(table))], how="diagonal")
    labels = Labels(table.sort("occupation", maintain_order=True))
    asked, seen = _held_out(labels.table, name)
    learner: Learner | None = None
    if name is MatcherName.HYBRID and encoder:
        learner = HybridLearner(labels, seen, taxonomy, encoder)
    elif name is MatcherName.LEXICAL:
        learner = LexicalLearner(labels, seen)

    def arrays(rows: Integers) -> dict[str, Array]:
        if learner:
            return learner.arrays(rows)
        texts = labels.table["text"][rows].to_list()
        return {"labels": encoder.label_vectors(texts)} if encoder else {}

    everything = np.arange(len(labels.table))
    with progress_bar("Learning from the labels", _EPOCHS) as advance:
        for epoch in range(1, _EPOCHS + 1):
            is_last = epoch == _EPOCHS
            if is_last and len(asked):
                searched = Labels(labels.table[seen])
                comparer = comparer_of(
                    name, searched, arrays(seen), encoder.text_encoder if encoder else None
                )
                known = _card(name, searched.table.filter(coded=0))
                trial = Matcher(known.cleaner, known.parser, searched, comparer, card.calibration)
                examples = examples_of(trial, *asked["title", "occupation"])
                card = card.model_copy(
                    update={"calibration": calibrate(examples, card.calibration)}
                )
            for space in learner.spaces if learner else ():
                space.learn(everything if is_last else seen, is_last=is_last)
            advance(1)
        # A coded title's vector is enough, and its text may name an employer or a person.
        text = pl.when(pl.col("coded") == 0).then("text").otherwise(pl.lit(""))
        stored = labels.table.with_columns(text.alias("text")).drop("coded", "title")
        write_matcher(folder, card, Labels(stored), arrays(everything))


def _card(name: MatcherName, labels: pl.DataFrame) -> MatcherCard:
    return MatcherCard(
        name=name,
        calibration=prior_of(name, labels),
        cleaner=fit_cleaner(labels["text"].to_list(), as_typed=name.needs_encoder),
        parser=fit_parser(labels) if name.learns else None,
    )


def _held_out(labels: pl.DataFrame, name: MatcherName) -> tuple[pl.DataFrame, Integers]:
    """The rows that calibrate, and the rest. Coded titles are the best test, as they are real.

    Synonyms are easier than real titles, so `hybrid` keeps the prior that real ones gave it.
    """
    coded = labels.with_row_index().filter(pl.col("coded") > 0)
    if len(coded) or name is MatcherName.HYBRID:
        asked = coded.sample(min(len(coded) // 4, _CALIBRATION_TITLES), seed=0)
        return asked, np.setdiff1d(np.arange(len(labels)), asked["index"])
    asked, kept = hold_out(labels, "text", _CALIBRATION_TITLES, seed=0)
    return asked.with_columns(title="text"), np.flatnonzero(kept)


def _as_labels(coded: pl.DataFrame, card: MatcherCard, labels: Labels) -> pl.DataFrame:
    """The commonest coded titles. Some are coded wrongly, so they get no `key` to match exactly."""
    counts, written = Counter[tuple[str, str]](), dict[str, str]()
    commonest = coded.sort("coded", descending=True, maintain_order=True).head(_MOST_CODED_TITLES)
    for title, occupation, count in commonest["title", "occupation", "coded"].rows():
        if card.parser and (text := card.parser(title, card.cleaner, labels).whole):
            counts[occupation, text] += count
            written.setdefault(text, title)
    rows = pl.DataFrame(
        [(occupation, text, written[text], count) for (occupation, text), count in counts.items()],
        {"occupation": pl.String, "text": pl.String, "title": pl.String, "coded": pl.Int64},
        orient="row",
    )
    by_use = labels.table.sort(pl.len().over("language"), descending=True, maintain_order=True)
    names = by_use.unique("occupation", keep="first")["occupation", "language", "name"]
    rows = rows.join(names, "occupation", maintain_order="left")
    return rows.with_columns(key=pl.lit(""), preferred=False)


def _searched(labels: pl.DataFrame, *, as_published: bool) -> pl.DataFrame:
    """The table of `Labels`, with `coded` at 0.

    The reference method reads labels as they are published, and drops those that name several
    occupations. The others read each gendered form in lower case, and keep them all.
    """
    first = pl.col("label").sort_by("preferred", descending=True, maintain_order=True).first()
    labels = labels.with_columns(name=first.over("occupation", "language"))
    if as_published:
        claims = pl.col("preferred") == pl.col("preferred").max().over("label")
        alone = pl.col("occupation").n_unique().over("label") == 1
        labels = labels.filter(claims).filter(alone).with_columns(text="label")
    else:
        forms = [
            [joined(words(form)) for form in gendered_forms(label.lower())]
            for label in labels["label"]
        ]
        texts = pl.Series(forms, dtype=pl.List(pl.String))
        labels = labels.with_columns(text=texts).explode("text")
    labels = labels.with_columns(key=pl.Series(map(folded, labels["text"]), dtype=pl.String))
    labels = labels.filter(pl.col("key") != "")
    if labels.is_empty():
        raise InvalidInputError("the taxonomy has no label that names one occupation in words")
    order = "occupation", "text", ~pl.col("preferred"), "language"
    labels = labels.sort(order).unique(["occupation", "text"], keep="first", maintain_order=True)
    columns = "occupation", "text", "key", "language", "preferred", "name"
    return labels.select(*columns, coded=pl.lit(0, pl.Int64))
