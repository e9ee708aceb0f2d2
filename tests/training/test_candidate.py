"""The process that trains for `muse retrain`, on a dataset in place of a dump."""

import shutil

import polars as pl
import pytest

from muse_jobs.cli.retraining import Gates, Job, Learning
from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.model.folder import Model
from muse_training import api
from muse_training.datasets.trained_pairs import read_trained_pairs
from muse_training.evaluation.queries import build_test_queries
from muse_training.retraining.candidate import make_candidate
from muse_training.retraining.gates import Comparison
from tests.titles.trades import write_taxonomy

pytestmark = pytest.mark.slow


def run(serving, data, folder, **gates):
    dump, lines = shutil.copytree(data, folder / "dump"), []
    (release := folder / "release").mkdir()
    job = Job(serving, dump, release, folder / "quarantine.npz", Learning(200), Gates(**gates))
    return make_candidate(job, lines.append), release, "\n".join(lines)


def test_a_first_day_model_gives_way_to_a_learned_one_with_its_taxonomy_and_places(
    small_data, tmp_path
):
    ads = pl.read_parquet(small_data / "ads.parquet")
    places = pl.DataFrame({"town": ["Erewhon"], "latitude": 45.0, "longitude": 4.0})
    options = {"settings": {"seed": 7, "titles": {"matcher": "lexical"}}, "places": places}
    taxonomy = write_taxonomy(tmp_path / "taxonomy.parquet")
    first = api.train(ads, tmp_path / "first", taxonomy=taxonomy, log=len, **options)
    taxonomy.unlink()
    code, release, said = run(first.folder, small_data, tmp_path)
    assert code == 0 and "must rise" in said, said
    learned = Model.open(release / "model")
    assert learned.card.split.training_pairs == len(read_trained_pairs(learned)) > 1_000
    assert learned.card.has_taxonomy and learned.card.settings["seed"] == 7
    assert learned.gazetteer().table.equals(Model.open(first.folder).gazetteer().table)


def test_a_model_with_no_file_of_pairs_is_updated_and_a_fairness_gate_can_stop_it(
    model, data, tmp_path
):
    alone = shutil.copytree(model.folder, tmp_path / "server/model")
    code, release, said = run(alone, data, tmp_path, max_gap=["wage=0"])
    assert "Updating it" in said and "Gate passed" in said and "--max-gap wage=0" in said, said
    assert code == 3 and not any(release.iterdir())


@pytest.mark.parametrize("follow_answers", [False, True])
def test_pairs_that_follow_answers_are_judged_by_order_with_no_showings(
    model, data, follow_answers
):
    dataset = read_dataset(data)
    queries = build_test_queries(dataset, None, [model], open_days=60, max_seekers=100)
    comparison = Comparison.of(
        model, queries, dataset.interactions, Gates(), follow_answers=follow_answers
    )
    assert ("AUC" in comparison.judge(model, is_update=True).description) == follow_answers
