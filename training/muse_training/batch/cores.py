"""How many of this machine's cores a batch job is worth."""

from muse_jobs.model.folder import Model

# Rough CPU seconds. They choose where the work is done, and never change its result.
_PER_AD, _PER_SEEKER, _PER_MATCHED_ROW = 5e-5, 1e-3, 2e-3
_LEAST_PER_WORKER = 3.0
"""A worker spends about half of this on loading its libraries."""


def workers_worth_starting(model: Model, ads: int, seekers: int, cores: int) -> int:
    """How many processes to share the work among, or 0 if this one would end it sooner."""
    seconds, card = ads * _PER_AD + seekers * _PER_SEEKER, model.card
    if card.has_encoder or card.has_taxonomy or card.skill_matcher:
        seconds += (ads + seekers) * _PER_MATCHED_ROW
    count = min(cores, int(seconds / _LEAST_PER_WORKER))
    return count if count > 1 else 0
