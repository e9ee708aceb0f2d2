"""The skills facet. Its table starts from an SVD of both sides' skills."""

from muse_training.datasets.training_set import TrainingSet
from muse_training.models.bags import BagFacet, sampled, svd_table


def skills_facet(training_set: TrainingSet, width: int, seed: int) -> BagFacet:
    sides = training_set.seekers.skills, training_set.ads.skills
    return BagFacet("skills", svd_table(sampled(sides), width, seed))
