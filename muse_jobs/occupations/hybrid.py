"""The default comparer: several views of each occupation, in two spaces learned on an encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.numeric.arrays import Array, Floats
from muse_jobs.occupations.comparers import Evidence, strangeness_of
from muse_jobs.occupations.labels import Labels
from muse_jobs.occupations.parsing import Title
from muse_jobs.text.encoder import TextEncoder, unit
from muse_jobs.text.ngrams import gram_bags
from muse_jobs.text.normalising import folded

SPACES = "joint", "semantic"
SPARSE_PARTS = "data", "indices", "indptr"


@dataclass(frozen=True)
class Space:
    """A residual MLP over the encoder's vector, to which the joint space adds n-grams' rows."""

    linear: Floats
    hidden: Floats
    """[width + 1, hidden units]; the last row is the offset."""
    output: Floats
    labels: Floats
    centres: Floats
    """[views, occupations, width]: the mean of an occupation's labels, of its preferred labels and
    of its group, and the centre that training learned for it."""
    table: Floats | None = None

    def embed(self, embeddings: Floats, bags: csr_array) -> Floats:
        hidden = np.maximum(embeddings @ self.hidden[:-1] + self.hidden[-1], 0)
        vectors = embeddings @ self.linear + hidden @ self.output
        return unit(vectors if self.table is None else vectors + bags @ self.table)


@dataclass(frozen=True)
class Hybrid:
    """The joint space knows the taxonomy's own words. The semantic one knows other languages."""

    encoder: TextEncoder
    labels: Labels
    joint: Space
    semantic: Space
    grams: Array
    idf: Floats
    postings: csr_array
    """[grams, labels]: the labels' own TF-IDF, which gives a rare word its full weight."""
    mean: Floats
    """Of the encoder's vectors. It is taken from each, since all titles share much of it."""
    context: Floats
    """[occupations, width]: from descriptions, skills, and labels that are not searched."""
    priors: Floats
    """[priors, occupations]: what speaks for an occupation whatever the title."""

    @classmethod
    def of(cls, encoder: TextEncoder, labels: Labels, arrays: Mapping[str, Array]) -> Self:
        """A space's arrays have its name before theirs, as in `joint_table`."""
        own: dict[str, dict[str, Array]] = {space: {} for space in (*SPACES, "postings", "")}
        for name, array in arrays.items():
            space, _, field = name.rpartition("_")
            own[space][field] = array
        parts = (own["postings"][name] for name in SPARSE_PARTS)
        postings = csr_array(tuple(parts), (len(arrays["grams"]), len(labels.table)))
        joint, semantic = Space(**own["joint"]), Space(**own["semantic"])
        return cls(encoder, labels, joint, semantic, postings=postings, **own[""])

    def compare(self, titles: Sequence[Title]) -> Evidence:
        texts = list(dict.fromkeys(text for title in titles for text in (title.whole, title.main)))
        rows = {text: row for row, text in enumerate(texts)}
        whole, main = np.array([(rows[title.whole], rows[title.main]) for title in titles]).T
        embeddings = unit(self.encoder.encode(texts) - self.mean)
        bags = gram_bags(texts, self.grams, self.idf)
        label_scores, signals = [], list[Floats]()
        for space in (self.joint, self.semantic):
            vectors = space.embed(embeddings, bags)
            label_scores.append(vectors[whole] @ space.labels.T)
            signals += list(vectors[whole] @ space.centres.transpose(0, 2, 1))
            signals.append((vectors[main] - vectors[whole]) @ space.centres[0].T)
        # Measured from the best, so that a taxonomy with no context has the same confidences.
        context = embeddings[whole] @ self.context.T
        signals += [self.labels.best(label_scores[1]), context - context.max(1, keepdims=True)]
        signals.append(self.labels.best((bags[whole] @ self.postings).toarray()))
        first_words = [folded(title.main).partition(" ")[0] for title in titles]
        signals.append(self.labels.kinship(first_words))
        signals += [np.broadcast_to(prior, context.shape) for prior in self.priors]
        return Evidence(label_scores[0], tuple(signals), strangeness_of(bags)[whole])
