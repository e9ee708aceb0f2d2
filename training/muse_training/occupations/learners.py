"""Learning the arrays of the `lexical` and `hybrid` comparers."""

from typing import Protocol

import numpy as np
import polars as pl
from scipy.special import softmax

from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.occupations.hybrid import SPACES, SPARSE_PARTS, Space
from muse_jobs.occupations.labels import Labels
from muse_jobs.text.encoder import unit
from muse_jobs.text.ngrams import gram_bags
from muse_training.occupations.cache import CachedEncoder
from muse_training.occupations.centres import centres_of, crowding_of
from muse_training.occupations.synonyms import SynonymSpace, gram_vocabulary
from muse_training.occupations.taxonomy import Taxonomy
from muse_training.occupations.vocabulary import common_names

_DESCRIPTIONS_PER_OCCUPATION = 2
_SHARPNESS_OF_COMMON_JOBS = 14.0


class Learner(Protocol):
    @property
    def spaces(self) -> list[SynonymSpace]: ...

    def arrays(self, rows: Integers) -> dict[str, Array]:
        """For a comparer that searches the labels in `rows`."""


class LexicalLearner:
    def __init__(self, labels: Labels, rows: Integers) -> None:
        self._labels, texts = labels, labels.table["text"]
        self._grams, self._idf = gram_vocabulary(texts[rows].to_list())
        bags = gram_bags(texts.to_list(), self._grams, self._idf)
        self.spaces = [SynonymSpace(labels.owners, bags, None, rows)]

    def arrays(self, rows: Integers) -> dict[str, Array]:
        (space,) = self.spaces
        vectors = space.vectors(rows)
        return space.weights() | {
            "grams": self._grams,
            "idf": self._idf,
            "labels": vectors,
            "centres": space.learned_centres,
            "preferred": _preferred_centres(vectors, self._labels, rows),
            "crowding": crowding_of(space.learned_centres),
        }


class HybridLearner:
    def __init__(
        self, labels: Labels, rows: Integers, taxonomy: Taxonomy, encoder: CachedEncoder
    ) -> None:
        self._labels, texts = labels, labels.table["text"].to_list()
        self._grams, self._idf = gram_vocabulary([texts[row] for row in rows])
        self._common = common_names("jobs", set(labels.table["language"]))
        embeddings = encoder.label_vectors([*texts, *self._common])
        self._mean = embeddings.mean(axis=0)
        embeddings = unit(embeddings - self._mean)
        own, self._common_embeddings = np.split(embeddings, [len(texts)])
        self._bags = gram_bags(texts, self._grams, self._idf)
        self.spaces = [SynonymSpace(labels.owners, each, own, rows) for each in (self._bags, None)]
        self._context = _context(taxonomy, labels, encoder)
        groups = [taxonomy.groups.get(code, code) for code in labels.occupations]
        self._groups = np.unique(groups, return_inverse=True)[1]

    def arrays(self, rows: Integers) -> dict[str, Array]:
        owners, searched = self._labels.owners[rows], Labels(self._labels.table[rows])
        bags = gram_bags(self._common, self._grams, self._idf)
        arrays = {"grams": self._grams, "idf": self._idf, "mean": self._mean}
        postings = self._bags[rows].T.tocsr()
        arrays |= {f"postings_{name}": getattr(postings, name) for name in SPARSE_PARTS}
        priors, common = list[Floats](), list[Floats]()
        for name, learned in zip(SPACES, self.spaces, strict=True):
            vectors = learned.vectors(rows)
            means = centres_of(vectors, owners)
            preferred = _preferred_centres(vectors, self._labels, rows)
            groups = centres_of(means, self._groups)[self._groups]
            centres = np.stack([means, preferred, groups, learned.learned_centres])
            own = learned.weights() | {"labels": vectors, "centres": centres}
            arrays |= {f"{name}_{field}": array for field, array in own.items()}
            priors.append(-crowding_of(means))
            jobs = Space(**own).embed(self._common_embeddings, bags)
            common += [
                searched.best(jobs @ vectors.T),
                jobs @ np.mean([means, preferred], axis=0).T,
            ]
        shares = softmax(_SHARPNESS_OF_COMMON_JOBS * np.mean(common, axis=0), axis=1)
        coded = np.bincount(owners, searched.table["coded"].to_numpy())
        priors += [np.sqrt(shares.sum(axis=0).clip(max=1)), np.log1p(coded).astype(np.float32)]
        # Each is measured from the best, or a user with many coded titles would be sure of all.
        levels = np.stack(priors) - np.max(priors, axis=1, keepdims=True) * [[0], [0], [1], [1]]
        return arrays | {"context": self._context, "priors": levels.astype(np.float32)}


def _preferred_centres(vectors: Floats, labels: Labels, rows: Integers) -> Floats:
    owners, preferred = labels.owners[rows], labels.preferred[rows]
    preferred |= np.bincount(owners, preferred)[owners] == 0
    return centres_of(vectors[preferred], owners[preferred])


def _context(taxonomy: Taxonomy, labels: Labels, encoder: CachedEncoder) -> Floats:
    """The mean of three vectors: of the descriptions, the skills and other languages' names."""
    searched = pl.col("language").is_in(labels.table["language"].unique().implode())
    order = ~searched, pl.col("language") != "en", "language"
    described = taxonomy.descriptions.sort(order).group_by("occupation", maintain_order=True)
    names = taxonomy.skill_labels.filter("preferred").sort(order).unique("skill", keep="first")
    links = pl.DataFrame(
        [(code, skill) for code, skills in taxonomy.skills.items() for skill in skills],
        {"occupation": pl.String, "skill": pl.String},
        orient="row",
    )
    sources = (
        described.head(_DESCRIPTIONS_PER_OCCUPATION).select("occupation", "description"),
        links.join(names, "skill", maintain_order="left").select("occupation", "label"),
        taxonomy.labels.filter("preferred", ~searched).select("occupation", "label"),
    )
    places = {code: place for place, code in enumerate(labels.occupations)}
    parts = []
    for source in sources:
        codes, texts = source.filter(pl.col("occupation").is_in(labels.occupations))
        if texts.n_unique() > 1:
            vectors = encoder.label_vectors(texts.to_list())
            owners = np.array([places[code] for code in codes])
            parts.append(centres_of(unit(vectors - vectors.mean(axis=0)), owners, len(places)))
    if not parts:
        return np.zeros((len(places), encoder.label_vectors([""]).shape[1]), np.float32)
    return np.mean(parts, axis=0)
