"""`muse_training.api`, as a notebook calls it."""

import html
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch
from threadpoolctl import threadpool_info

from muse_jobs import InvalidInputError
from muse_training import api
from muse_training.cluster.session import ray_session
from muse_training.train.local import newest_checkpoint, training_threads
from tests.support import TODAY

QUICK = {
    "data": {"prior_below": 0},
    "first_tier": {"epochs": 2, "refit_epochs": 1, "width": 32},
    "reranker": {"epochs": 1, "blind_epochs": 0},
}
LEXICAL = {"titles": {"matcher": "lexical"}}
TAXONOMY = pl.DataFrame({"occupation": ["B", "N", "W"], "label": ["baker", "nurse", "welder"]})


def frames_of(folder):
    names = "seekers", "ads", "interactions"
    return api.Dataset(*(pl.read_parquet(folder / f"{name}.parquet") for name in names))


def flushed_share():
    """Of enough denormal numbers to give every thread some."""
    tiny = torch.from_numpy(np.ones(2**20, np.int32).view(np.float32))
    return (tiny * 1.0).view(torch.int32).eq(0).float().mean().item()


@contextmanager
def as_a_guest():
    """Fails if the block starts Ray, looks for a host, or leaves the process changed."""

    def state():
        return {
            "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
            "directory": os.getcwd(),  # noqa: PTH109
            "threads": torch.get_num_threads(),
            "flushed": flushed_share(),
            "torch": torch.get_rng_state().tolist(),
            "numpy": np.random.get_state()[1].tolist(),  # noqa: NPY002
        }

    def pools():
        return {each["filepath"]: each["num_threads"] for each in threadpool_info()}

    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("no network")

    before, pools_before = state(), pools()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("muse_training.train.run.ray_session", refuse)
        patch.setattr("muse_training.cluster.mapping.ray_session", refuse)
        patch.setattr(socket, "getaddrinfo", refuse)
        patch.setattr(socket.socket, "connect", refuse)
        yield
    assert attempts == []
    assert state() == before
    assert pools_before.items() <= pools().items()


@pytest.mark.slow
def test_frames_train_a_model_that_resumes_and_leaves_only_its_own_files(small_data, tmp_path):
    frames, out, lines = frames_of(small_data), tmp_path / "models/first", []
    data = api.Dataset(frames.seekers, frames.ads.rename({"wage": "pay"}), frames.interactions)
    settings = QUICK | {"seed": 3, "tables": {"ads": {"columns": {"wage": "pay"}}}}

    def interrupt(line):
        if line.startswith("MUSE.1"):
            raise KeyboardInterrupt

    with as_a_guest():
        with pytest.raises(KeyboardInterrupt):
            api.train(data, out, settings=settings, log=interrupt)
        assert [path.name for path in out.parent.iterdir()] == ["first.checkpoints"]
        with pytest.raises(InvalidInputError, match="an unfinished run is here"):
            api.train(data, out, settings=settings)
        model = api.train(data, str(out), settings=settings, resume=True, log=lines.append)
    stages = [line.split("  ")[0] for line in lines if "epoch" in line]
    assert [*dict.fromkeys(stages)] == ["MUSE.2", "MUSE.0, all pairs", "MUSE.0, new pairs"]
    assert len(set(lines)) == len(lines)
    pairs = f"trained-pairs-{model.id}.npy"
    assert {path.name for path in out.parent.iterdir()} == {"first", pairs}
    assert model.validation["muse0"] > 0.4 and api.load(out).id == model.id

    # The model remembers the column's name.
    theirs, ours, none = (
        api.recommend(model, data.seekers[:20], ads, at=TODAY, ranker="muse2")
        for ads in (data.ads, frames.ads, frames.ads.drop("wage"))
    )
    assert theirs.equals(ours) and not theirs.equals(none)


def test_a_run_that_fails_before_its_first_checkpoint_keeps_nothing(small_data, tmp_path):
    with pytest.raises(InvalidInputError, match="diverged"):
        settings = {"first_tier": {"learning_rate": 1e30}}
        api.train(small_data, tmp_path / "model", settings=settings)
    assert not any(tmp_path.iterdir())


def test_the_newest_whole_checkpoint_is_resumed_whoever_wrote_it(tmp_path):
    for age, name in enumerate(["checkpoint_2026-b", "checkpoint_2026-a", "checkpoint_local"]):
        (tmp_path / name).mkdir()
        torch.save({"name": name}, tmp_path / name / "state.pt")
        if age == 0:
            os.truncate(tmp_path / name / "state.pt", 100)
        os.utime(tmp_path / name / "state.pt", (0, 100 - age))
    assert newest_checkpoint(tmp_path, torch.device("cpu")) == {"name": "checkpoint_2026-a"}


@pytest.mark.skipif(sys.platform != "linux", reason="torch uses GNU OpenMP only on Linux")
def test_every_thread_flushes_denormals_in_training_and_none_does_afterwards():
    torch.set_num_threads(2)
    try:
        assert flushed_share() == 0
        with training_threads(2):
            assert flushed_share() == 1
        assert flushed_share() == 0
    finally:
        torch.set_num_threads(1)


def test_frames_and_files_get_the_matches_that_are_served(model, data, seekers, in_process):
    few, ads = seekers[:30], data / "open_ads.parquet"
    with as_a_guest():
        found = api.recommend(model.folder, few, pl.read_parquet(ads), at=TODAY, ranker="muse2")
    assert found.columns == ["seeker_id", "ad_id", "rank", "score"]
    lists = found.group_by("seeker_id", maintain_order=True).all()
    assert lists["seeker_id"].equals(few["seeker_id"])
    assert lists["ad_id"].to_list() == in_process.ad_ids(few)
    assert api.recommend(model.folder, few, str(ads), at=str(TODAY), ranker="muse2").equals(found)


def test_recommend_means_today(model):
    ads = pl.DataFrame({"ad_id": [1, 2], "closes": [date.today() - timedelta(1), date.max]})
    arguments = api.load(model.folder), pl.DataFrame({"seeker_id": ["s"]}), ads
    assert api.recommend(*arguments)["ad_id"].to_list() == ["2"]
    assert set(api.recommend(*arguments, at="any")["ad_id"]) == {"1", "2"}


@pytest.mark.parametrize(
    "columns",
    [
        {"ad_id": ["a", "b", "a"]},
        {"ad_id": ["a"], "wage": [float("nan")]},
        {"ad_id": ["a"], "latitude": [91.0], "longitude": [0.0]},
        {"ad_id": ["a"], "closes": ["soon"]},
        {"ad_id": ["a"], "salary": [12.0]},
        {"ad_id": pl.Series([], dtype=pl.String)},
        {"id": ["a"]},
    ],
)
def test_a_frame_is_refused_as_its_file_is(model, seekers, tmp_path, columns):
    (frame := pl.DataFrame(columns)).write_parquet(path := tmp_path / "ads.parquet")
    messages = []
    for ads in (frame, path):
        with pytest.raises(InvalidInputError) as refusal:
            api.recommend(model.folder, seekers[:1], ads)
        messages.append(str(refusal.value))
    assert messages[0] == messages[1].replace(str(path), "<ads>") != messages[1]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"top": 0}, "top must be a whole number, 1 to 1,000, not 0"),
        ({"at": "tomorrow"}, "at must be a date"),
        ({"spread": 1}, "below 1"),
        ({"search": "fast"}, "no search 'fast'; choose from auto,"),
        ({"ranker": "best"}, "no ranker 'best'"),
        ({"ads": pl.LazyFrame()}, "ads must be a Polars DataFrame or a path, not polars.LazyFrame"),
        ({"ads": pl.DataFrame()}, "<ads>: missing column ad_id"),
        ({"ads": pl.DataFrame({"ad_id": [object()]})}, "<ads>: "),
        ({"history": pl.DataFrame()}, "history must be an api.Dataset"),
        ({"settings": {"tables": {"ads": {"shet": 1}}}}, "settings: tables.ads.shet: no such"),
    ],
)
def test_a_wrong_argument_is_named(model, seekers, open_ads, wrong, message):
    with pytest.raises(InvalidInputError, match=message):
        api.recommend(model.folder, seekers[:1], **{"ads": open_ads, "at": TODAY} | wrong)


def test_a_report_shows_in_a_notebook_and_saves_as_the_command_does(model, data, tmp_path):
    with as_a_guest():
        report = api.evaluate(model.folder, frames_of(data), baselines=False, max_seekers=60)
    page = report.save(str(tmp_path / "report"))
    shown = report._repr_html_().partition('srcdoc="')[2].partition('"')[0]
    assert html.unescape(shown) == page.read_text("utf-8")
    scores = json.loads(page.with_suffix(".json").read_text())["groups"]["kind"]["all"]["systems"]
    row = report.table.filter(pairs="all", system="muse0", metric="recall@10")
    assert row["value", "low", "high"].to_dicts() == [scores["muse0"]["metrics"]["recall@10"]]
    assert f"{row['value'].item():.3f}" in str(report) and "a sample of 60" in str(report)


def test_an_audit_takes_a_frame_of_matches_and_an_attribute_that_only_a_frame_has(small_data):
    data = frames_of(small_data)
    seekers = data.seekers.with_columns(shift=pl.int_range(pl.len()) % 2 == 0)
    cheap, dear = data.ads.drop_nulls("wage").sort("wage")["ad_id"].gather([0, -1])
    unfair = pl.when("shift").then(pl.lit(cheap)).otherwise(pl.lit(dear))
    matches = seekers[:600].select("seeker_id", ad_id=unfair, rank=1)
    with as_a_guest():
        report = api.audit(
            matches,
            api.Dataset(seekers, data.ads, data.interactions),
            attribute="shift",
            outcomes=["wage"],
            max_gap={"wage": 0.02},
        )
    assert report.table.filter(outcome="wage", source="recommendations")["high"].item() < -0.1
    assert not report.passed and "wage=0.02 failed" in report.verdicts[0]


def test_titles_keep_their_order_and_a_correction_wins():
    titles = ["Welder (m/f)", None, "mitron", "Welder (m/f)"]
    corrections = pl.DataFrame({"title": ["mitron"], "occupation": ["B"]})
    with as_a_guest():
        found = api.match_titles(titles, TAXONOMY, corrections=corrections, settings=LEXICAL)
    assert found["title"].to_list() == titles
    assert found["occupation"].to_list() == ["W", None, "B", "W"]
    listed = api.match_titles(pl.Series(["nurse"]), TAXONOMY, top=2, settings=LEXICAL)
    assert listed["rank", "confident"].rows() == [(1, True), (2, False)]


def test_an_encoder_is_not_fetched_unless_that_is_asked_for():
    settings = {"titles": {"encoder": "muse-tests/absent"}}
    with as_a_guest(), pytest.raises(InvalidInputError, match="download=True fetches it"):
        api.match_titles(["baker"], TAXONOMY, settings=settings)


@pytest.mark.parametrize(("connected", "message"), [(True, "shutdown"), (False, "imported")])
def test_a_ray_that_the_caller_has_loaded_is_left_alone(monkeypatch, connected, message):
    private = SimpleNamespace(ray_constants=SimpleNamespace(ENABLE_RAY_CLUSTER=True))
    theirs = SimpleNamespace(is_initialized=lambda: connected, _private=private)
    monkeypatch.setitem(sys.modules, "ray", theirs)
    with pytest.raises(InvalidInputError, match=message), ray_session("local"):
        pass


def test_importing_the_api_loads_no_training_library():
    script = "import sys; from muse_training import api; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "polars" in loaded and not {"torch", "ray", "sklearn", "xgboost"} & set(loaded)
