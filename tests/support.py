"""Builders and probes that several test files share."""

import ipaddress
import math
import subprocess
from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl
import psutil
import torch
from filelock import FileLock
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import DataType, ModelConfig

from muse_jobs.cli.processes import muse_command
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.io.files import written_aside
from muse_jobs.ranking.rankers import open_ranker
from muse_jobs.recommender import Recommender
from muse_jobs.schema.columns import day_number
from muse_jobs.schema.table import Table
from muse_training.batch.indexing import build_shards
from muse_training.datasets.simulation.market import Scenario, run_market
from muse_training.datasets.simulation.tables import write_market
from muse_training.settings import load_settings

ROOT = Path(__file__).parent.parent
TODAY = date(2026, 3, 2)
QUICK_TOML = """
data = { prior_below = 0 }
first_tier = { epochs = 2, refit_epochs = 1, width = 32 }
reranker = { epochs = 1, blind_epochs = 0 }
"""


def quick_settings(**changes):
    """From scratch, however few the pairs, so that small data exercises every stage."""
    first_tier = {"epochs": 2, "refit_epochs": 1, "width": 32} | changes.pop("first_tier", {})
    reranker = {"epochs": 1, "blind_epochs": 1} | changes.pop("reranker", {})
    data = {"prior_below": 0} | changes.pop("data", {})
    return load_settings(data=data, first_tier=first_tier, reranker=reranker, **changes)


def made_once(path, make):
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with written_aside(path) as draft:
                make(draft)
    return path


def simulate(folder, **scenario):
    scenario = Scenario(**{"regions": 2, "today": TODAY} | scenario)
    folder.mkdir(exist_ok=True)
    write_market(run_market(scenario), scenario, folder)
    return folder


def write_shards(model, ads, folder, method=SearchMethod.AUTO, origin=None, **options):
    """`muse shard` without Ray."""
    folder.mkdir(exist_ok=True)
    origin = origin or LogOffset.of_file(ads)
    build_shards(model, ads, origin, folder, method=method, map_over=map, **options)
    return folder


class InProcess:
    """The recommender over a folder of shards, with the arguments that tests usually want."""

    def __init__(self, model, shards, method=SearchMethod.EXACT):
        self.model, self.shards = model, shards
        self.recommender = Recommender.of_shards(shards, model, "muse2", method)
        self.encoder, self.opened = self.recommender.encoder, self.recommender.backend.shards

    def queries(self, seekers, filters=None, past=None, at=TODAY):
        size, table = len(seekers), Table.from_frame(seekers)
        filters = filters and [filters] * size
        return self.recommender.encode(table, [day_number(at)] * size, past, filters)

    def matches(self, seekers, ranker="muse2", top=10, **options):
        """`ranker` is a name or a `Ranker`."""
        if isinstance(ranker, str):
            ranker = open_ranker(ranker, self.model, self.encoder.runtime)
        return replace(self.recommender, ranker=ranker).rank(self.queries(seekers, **options), top)

    def ad_ids(self, seekers, **options):
        return [[ad.decode() for ad in each.ad_ids] for each in self.matches(seekers, **options)]


def muse(*arguments, **options):
    return subprocess.run(
        muse_command(*arguments), capture_output=True, text=True, timeout=600, **options
    )


def succeed(*arguments, **options):
    result = muse(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def refusal(*arguments):
    """The one line that a command prints when its input is wrong."""
    result = muse(*arguments)
    assert result.returncode == 2, result.stderr
    (line,) = result.stderr.splitlines()
    return line


def haversine_km(one, other):
    north = math.radians(other["latitude"] - one["latitude"])
    east = math.radians(other["longitude"] - one["longitude"])
    rings = math.cos(math.radians(one["latitude"])) * math.cos(math.radians(other["latitude"]))
    half_chord = math.sqrt(math.sin(north / 2) ** 2 + rings * math.sin(east / 2) ** 2)
    return 2 * 6371.0088 * math.asin(min(half_chord, 1))


def plain(category):
    """Enough for the spellings that tests use."""
    return category.lower().replace("é", "e").replace(" ", "")


def far_regions(ads, seeker, radius_km):
    """Those with ads on the map, all in cells beyond the radius and half a cell's diagonal."""
    if radius_km is None or seeker.get("latitude") is None:
        return set()
    mapped, near = set(), set()
    for ad in ads:
        if ad.get("region") and ad.get("latitude") is not None and not ad.get("remote"):
            mapped.add(region := plain(ad["region"]))
            cell = {name: round(ad[name] / 0.1) * 0.1 for name in ("latitude", "longitude")}
            if haversine_km(seeker, cell) <= radius_km + 7.9413:
                near.add(region)
    return mapped - near


def obeys(ad, seeker, filters, fitted_radius_km, today, far=()):
    """The eligibility rule as the contract words it, one ad at a time. `far` is `far_regions`."""

    def listed(name, wanted):
        return not wanted or plain(ad.get(name) or "") in map(plain, wanted)

    full_time = ad.get("full_time")
    if full_time is None and ad.get("hours") is not None:
        full_time = ad["hours"] >= 30
    radius = fitted_radius_km if filters.max_distance_km is None else filters.max_distance_km
    if radius is None or seeker.get("latitude") is None or ad.get("remote"):
        near = True
    elif ad.get("latitude") is None:
        near = filters.max_distance_km is None and plain(ad.get("region") or "") not in far
    else:
        near = haversine_km(seeker, ad) <= radius
    return (
        near
        and (today is None or (ad.get("opens") or today) <= today <= (ad.get("closes") or today))
        and (filters.min_wage is None or ad.get("wage") is None or ad["wage"] >= filters.min_wage)
        and filters.full_time in (None, full_time)
        and listed("region", filters.regions)
        and listed("contract", filters.contracts)
        and listed("occupation", filters.occupations)
        and ad["ad_id"] not in filters.excluded_ad_ids
    )


def as_csv(frame, path):
    frame.with_columns(pl.col(pl.List(pl.String)).list.join("|")).write_csv(path)
    return path


def family(process):
    root = psutil.Process(process.pid)
    return [root, *root.children(recursive=True)]


def survivors(processes, seconds=20):
    _, alive = psutil.wait_procs(processes, seconds)
    return [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]


def listeners(processes):
    pids = {process.pid for process in processes}
    return {
        connection.laddr
        for connection in psutil.net_connections()
        if connection.pid in pids and connection.status == psutil.CONN_LISTEN
    }


def listening_hosts(processes):
    hosts = (ipaddress.ip_address(listener.ip) for listener in listeners(processes))
    return {str(getattr(host, "ipv4_mapped", None) or host) for host in hosts}


def same_weights(one, other):
    weights = zip(one.muse.state_dict().values(), other.muse.state_dict().values(), strict=True)
    return all(torch.equal(*both) for both in weights)


def assert_suits_nvidias_backend(model):
    """As it loads a network, it compares each tensor's type and shape with ONNX Runtime's.

    The stand-in backend does not.
    """
    import onnxruntime  # Once its telemetry is off.

    types = {
        "tensor(float)": DataType.TYPE_FP32,
        "tensor(float16)": DataType.TYPE_FP16,
        "tensor(int8)": DataType.TYPE_INT8,
        "tensor(int64)": DataType.TYPE_INT64,
    }
    for network in model.triton_networks:
        config = text_format.Parse(model.config_file(network).read_text(), ModelConfig())
        session = onnxruntime.InferenceSession(model.network_file(network))
        assert {
            each.name: (each.data_type, [-1, *each.dims])
            for each in (*config.input, *config.output)
        } == {
            each.name: (types[each.type], [n if isinstance(n, int) else -1 for n in each.shape])
            for each in (*session.get_inputs(), *session.get_outputs())
        }
