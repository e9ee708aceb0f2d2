"""A process that caches GeoNames, Numba's kernels and the traced networks of a simulated market.

`muse demo` has that done on a spare core while its model trains.
"""

import os
import tempfile
from datetime import date
from pathlib import Path

from muse_jobs.cli.exits import run_to_exit


def pretrace() -> None:
    """A small market has the same layers as a large one, and they need no training."""
    from muse_training.train.search_data import cached_geonames

    cached_geonames()  # Training needs this first.
    from muse_jobs.cli.precompile import precompile

    precompile()
    import torch

    from muse_jobs.io.tables.dataset import read_dataset
    from muse_training.datasets.simulation.market import Scenario, run_market
    from muse_training.datasets.simulation.tables import write_market
    from muse_training.datasets.training_set import prepare_training_set
    from muse_training.models.muse import Muse
    from muse_training.settings import load_settings
    from muse_training.train.export import graphs_of, signature_of

    torch.set_num_threads(1)
    settings, scenario = load_settings(data={"prior_below": 0}), Scenario(300, 100, 1, date.today())
    with tempfile.TemporaryDirectory() as folder:
        write_market(run_market(scenario), scenario, Path(folder))
        training_set = prepare_training_set(read_dataset(Path(folder)), settings)
    graphs_of(Muse(training_set, settings), signature_of(training_set, settings))


if __name__ == "__main__":
    os.nice(10)
    run_to_exit(pretrace)
