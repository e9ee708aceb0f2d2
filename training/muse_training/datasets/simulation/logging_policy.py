"""The lists that the simulated site shows, which are decent, imperfect and biased.

It knows a seeker's job and place, and none of their tastes. It favours ads that are new, well paid
or catchy more than seekers do.
"""

import numpy as np

from muse_jobs.numeric.arrays import Array, Integers
from muse_training.datasets.simulation.matching import Board, kilometres, kinship, look_around

LIST_LENGTH = 10
NO_AD = -1


def ranked_lists(
    board: Board, seekers: Array, day: int, noise: float, rng: np.random.Generator
) -> Integers:
    """[seekers, LIST_LENGTH]: distinct rows of the board, then `NO_AD` if it found too few."""
    rows, found, astray = look_around(board, seekers, noise, rng)
    rows = np.sort(np.where(found, rows, NO_AD), axis=1)
    rows[:, 1:][rows[:, 1:] == rows[:, :-1]] = NO_AD
    ads, seekers = board.ads[rows], seekers[:, None]
    scores = (
        kinship(seekers, ads, board.jobs)
        + 1 / (1 + kilometres(seekers, ads) / 25)
        + 0.3 * np.exp((ads["opens"] - day) / 7)
        + 0.3 * ads["log_wage"]
        + 0.1 * ads["catchy"]
    )
    scores[astray] = 0
    scores += 0.15 * rng.gumbel(size=rows.shape)
    scores[rows == NO_AD] = -np.inf
    return np.take_along_axis(rows, np.argsort(-scores, axis=1)[:, :LIST_LENGTH], axis=1)
