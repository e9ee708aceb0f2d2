"""What a table of interactions says: who wanted which ad, who was shown which, and histories.

A good rating counts as a click, a bad one as a dismissal, and any other as a showing. An
application outweighs a dismissal of the same ad, and a dismissal outweighs a click.
"""

import polars as pl

from muse_jobs.schema.columns import PastKind

PAIR = ["seeker_id", "ad_id"]
GOOD_RATING, BAD_RATING = 7, 3
"""The least that is good and the most that is bad, out of 10."""
_KIND, _DATE = pl.col("kind"), pl.col("date")
_APPLIES = _KIND.is_in(["application", "hire"])


def interests(interactions: pl.DataFrame) -> pl.DataFrame:
    """One row for each ad that a seeker clicked or applied to, in order of seeker and date.

    `date` is that of the first such event. The seeker may have `applied`, `applied_on` that day or
    a later one, and been `hired`.
    """
    clicks, dismisses = _clicks_and_dismissals(interactions)
    return (
        interactions.lazy()
        .filter(_APPLIES | clicks | dismisses)
        .select(
            *PAIR,
            date=pl.when(_APPLIES | clicks).then(_DATE),
            applied=_APPLIES,
            applied_on=pl.when(_APPLIES).then(_DATE),
            hired=_KIND == "hire",
            dismissed=dismisses,
        )
        .group_by(PAIR)
        .agg(pl.min("date", "applied_on"), pl.col("applied", "hired", "dismissed").any())
        .filter(pl.col("applied") | ~pl.col("dismissed"))
        .drop("dismissed")
        .sort("seeker_id", "date", "ad_id")
        .collect()
    )


def showings(interactions: pl.DataFrame) -> pl.DataFrame:
    """One row for each seeker, ad and `date`: the best `position`, and whether it was `dismissed`.

    Clicks and applications count only if they have a position.
    """
    clicks, dismisses = _clicks_and_dismissals(interactions)
    return (
        interactions.lazy()
        .with_columns(dismissed=dismisses, position=_number(interactions, "position"))
        .filter(~(_APPLIES | clicks) | pl.col("position").is_not_null())
        .group_by(*PAIR, "date")
        .agg(pl.col("position").min(), pl.col("dismissed").any())
        .collect()
    )


def past_events(interactions: pl.DataFrame) -> pl.DataFrame:
    """What histories are made of: the `date` of each pair's first event of each `past_kind`."""
    clicks, _ = _clicks_and_dismissals(interactions)
    past_kind = (
        pl.when(_APPLIES)
        .then(PastKind.APPLICATION.value)
        .when(_KIND == "dismissal")
        .then(PastKind.DISMISSAL.value)
        .when(clicks)
        .then(PastKind.CLICK.value)
    )
    return (
        interactions.lazy()
        .with_columns(past_kind=past_kind)
        .drop_nulls("past_kind")
        .group_by(*PAIR, "past_kind")
        .agg(_DATE.min())
        .sort("seeker_id", "date", "ad_id", "past_kind")
        .collect()
    )


def _clicks_and_dismissals(interactions: pl.DataFrame) -> tuple[pl.Expr, pl.Expr]:
    rating = pl.when(_KIND == "rating").then(_number(interactions, "rating"))
    return (
        (_KIND == "click") | (rating >= GOOD_RATING).fill_null(False),
        (_KIND == "dismissal") | (rating <= BAD_RATING).fill_null(False),
    )


def _number(interactions: pl.DataFrame, name: str) -> pl.Expr:
    return pl.col(name) if name in interactions.columns else pl.lit(None, pl.Float64)
