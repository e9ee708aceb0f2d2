"""Models from ads alone or from a few pairs, and places in tables."""

import polars as pl
import pytest

from muse_jobs import FailedPreconditionError, InvalidInputError
from muse_jobs.io.tables.dataset import read_dataset, read_training_data
from muse_jobs.model.folder import Model
from muse_jobs.places.frames import located
from muse_jobs.recommender import Recommender, index_in_memory
from muse_training import api
from muse_training.datasets.validation.run import check_dataset
from muse_training.evaluation.baselines import tf_idf
from muse_training.settings import DataSettings
from tests.first_day import market
from tests.promises.asking import FORMATS
from tests.support import TODAY, assert_suits_nvidias_backend


def test_it_says_what_it_learned_from(plain_model):
    log = (plain_model.folder.parent / "log").read_text()
    assert "no interactions; 20 ads, with title, " in log
    assert "13 places from your table" in log
    assert "learned from ads alone" in log
    assert_suits_nvidias_backend(plain_model)


@pytest.mark.parametrize(
    ("seeker", "first"),
    [
        ({"title": "Boulangère", "place": "Paris"}, "baker-paris"),
        ({"title": "boulanger", "place": "Lyon", "wage": 18.0}, "baker-rich"),
        ({"text": "Je connais Linux."}, "admin"),
        ({"licences": ["CACES 3"], "place": "Lyon"}, "forklift-3"),
        ({"place": "Mâcon"}, "mason-macon"),
    ],
)
def test_it_ranks_by_likeness_distance_and_criteria(plain_model, seeker, first):
    seekers = pl.DataFrame([seeker | {"seeker_id": "s"}])
    assert api.recommend(plain_model.folder, seekers, market.ads(), at="any")["ad_id"][0] == first


def test_one_ad_is_enough_to_rank_the_ads_that_follow(tmp_path):
    (path := tmp_path / "ads.csv").write_text("ad_id,title\na,Welder\n")
    model = api.train(path, tmp_path / "model", log=len)
    later = pl.DataFrame({"ad_id": [*"abc"], "title": ["Welder", "Night nurse", "Bus driver"]})
    seekers = pl.DataFrame({"seeker_id": [*"st"], "title": ["Nurse", "Driver"]})
    assert api.recommend(model, seekers, later, top=1)["ad_id"].to_list() == ["b", "c"]
    with pytest.raises(InvalidInputError, match="'Austin, TX' is not in the model's table"):
        api.recommend(model, seekers.with_columns(place=pl.lit("Austin, TX")), later)


@pytest.mark.parametrize("events", [None, "seeker_id,ad_id,kind\n"])
def test_a_folder_needs_only_ads(tmp_path, events):
    market.ads().write_parquet(tmp_path / "ads.parquet")
    if events:
        (tmp_path / "interactions.csv").write_text(events)
    dataset, _ = read_training_data(tmp_path)
    assert (len(dataset.ads), len(dataset.interactions)) == (20, 0)
    results = check_dataset(tmp_path, DataSettings())
    assert results.errors == []
    assert "would learn from ads alone" in str(results.warnings)


def test_interactions_still_need_their_seekers(tmp_path):
    market.ads().write_parquet(tmp_path / "ads.parquet")
    (tmp_path / "interactions.csv").write_text("seeker_id,ad_id,kind\ns,web,hire\n")
    with pytest.raises(InvalidInputError, match="no seekers"):
        read_training_data(tmp_path)


def test_the_baseline_takes_the_cosine_with_the_past_titles_however_they_differ(plain_model):
    ads = pl.DataFrame({"ad_id": [*"abc"], "title": ["Night nurse", "Nurse", "Night"]})
    encoder, ranker = tf_idf.tf_idf(plain_model.featuriser, ads)
    baseline = Recommender(encoder, index_in_memory(ads, encoder, None), ranker)
    seekers = pl.DataFrame({"seeker_id": ["varied", "new"]})
    past = ads[1:].with_columns(ad_id="past-" + pl.col("ad_id"), owner=0, date=TODAY)
    varied, new = baseline.recommend(seekers, past, [None, None], top=3)
    assert varied.scores - new.scores == pytest.approx([1, 0.5**0.5, 0.5**0.5], abs=1e-5)


@pytest.mark.slow
def test_the_prior_beats_tf_idf_and_a_few_pairs_improve_it_even_if_resumed(small_data, tmp_path):
    seekers, ads, events, *_ = vars(read_dataset(small_data)).values()
    is_few = pl.col("seeker_id").is_in(seekers["seeker_id"][:1_000].implode())
    few, test = (api.Dataset(seekers, ads, events.filter(each)) for each in (is_few, ~is_few))

    def recalls(model, **options):
        table = api.evaluate(model, test, max_seekers=250, **options).table
        return dict(table.filter(pairs="all", metric="recall@10")["system", "value"].rows())

    def interrupt(line):
        if "epoch" in line:
            raise KeyboardInterrupt

    alone, lines = recalls(api.train(ads, tmp_path / "alone", log=len)), []
    assert alone["muse1"] > alone[tf_idf.NAME] > 0.3
    with pytest.raises(KeyboardInterrupt):
        api.train(few, tmp_path / "tuned", log=interrupt)
    tuned = api.train(few, tmp_path / "tuned", resume=True, log=lines.append)
    assert "tuned" in lines[-1]
    assert recalls(tuned, baselines=False)["muse1"] > alone["muse1"]


@pytest.mark.parametrize(
    ("place", "latitude"),
    [
        ("lyon", 45.76),
        ("69002", 45.76),
        ("Lyon 3e", 45.76),
        ("12 rue Neuve, 69100 Villeurbanne, France", 45.77),
        ("ST-PRIEST", 45.70),
        ("7000", 44.72),  # A spreadsheet has dropped the zero.
        ("Saint-Denis (974)", -20.88),
    ],
)
def test_a_place_is_a_town_a_postcode_or_an_address(plain_model, place, latitude):
    frame = pl.DataFrame({"seeker_id": ["s"], "place": [place]})
    assert located(frame, plain_model.gazetteer)["latitude"].item() == latitude


def test_coordinates_win_over_a_place(plain_model):
    frame = pl.DataFrame({"ad_id": ["a"], "place": ["Nowhere"], "latitude": 1.0, "longitude": 2.0})
    assert located(frame, plain_model.gazetteer).equals(frame)


def test_unknown_places_are_named_before_any_work(plain_model, tmp_path):
    lost = pl.DataFrame({"ad_id": [*"abc"], "place": ["Lyon", "Lyyon", "Berlin"]})
    with pytest.raises(InvalidInputError, match=r"ad_id 'b': the place 'Lyyon' is not .* 'Berlin'"):
        api.train(lost, tmp_path / "model", places=market.PLACES)
    with pytest.raises(InvalidInputError, match="seeker_id 'b': the place 'Lyyon'"):
        api.recommend(plain_model.folder, lost.rename({"ad_id": "seeker_id"}), market.ads())


@pytest.mark.parametrize("column", ["query", "place"])
def test_a_released_model_says_what_to_rebuild(column):
    model = Model.open(FORMATS / "1" / "model")
    seekers = pl.DataFrame({"seeker_id": ["s"], column: ["Lyon"]})
    with pytest.raises(FailedPreconditionError, match=r"`muse train`.*`muse shard`"):
        api.recommend(model.folder, seekers, pl.DataFrame({"ad_id": ["a"]}))
