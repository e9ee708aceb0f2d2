"""The calls that a load test sends, and the input that it refuses."""

from collections import Counter
from itertools import islice
from random import Random

import pytest

from muse_jobs import InvalidInputError, RecommendRequest
from muse_jobs.v1.catalogue_pb2 import UpsertAdRequest
from muse_loadtest.load.calls import RECOMMEND, UPSERT
from muse_loadtest.load.inputs import read_calls
from muse_loadtest.load.options import Mix, Pace, Target
from muse_loadtest.load.results import Results
from muse_loadtest.load.schedule import steps_of
from tests.loadtest.scripted import write_seekers


def test_each_share_of_the_mix_is_sent_and_a_radius_joins_the_filter(tmp_path):
    filters, ads = tmp_path / "filters.jsonl", tmp_path / "ads.csv"
    filters.write_bytes(b'\xef\xbb\xbf{}\r\n\r\n{"max_distance_km": 5, "min_wage": 12}\r\n')
    ads.write_text("ad_id,title\nreal,baker\n")
    mix = Mix(stored=0.7, filters=filters, wide=0.15, national=0.05, writes=0.1, ads=ads)
    calls = list(islice(read_calls(write_seekers(tmp_path), mix, 0).stream(Random(0)), 20_000))
    reads = [RecommendRequest.FromString(call) for method, call in calls if method == RECOMMEND]
    writes = [UpsertAdRequest.FromString(call).ad for method, call in calls if method == UPSERT]

    def shares(values):
        counts = Counter(values)
        return pytest.approx({key: n / len(reads) for key, n in counts.items()}, abs=0.015)

    assert len(writes) / len(calls) == pytest.approx(0.1, abs=0.01)
    assert {(ad.ad_id[:9], ad.title) for ad in writes} == {("loadtest-", "baker")}
    kinds = shares((bool(read.seeker_id), read.seeker.title) for read in reads)
    assert kinds == {(True, ""): 0.7, (False, "baker"): 0.3}
    radii = shares(read.filter.max_distance_km for read in reads)
    assert radii == {0: 0.4, 5: 0.4, 200: 0.15, 40_000: 0.05}
    wages = shares(read.filter.min_wage for read in reads)
    assert wages == {0: 0.5, 12: 0.5}


def test_the_sample_comes_from_the_whole_of_a_large_file(tmp_path):
    calls = read_calls(write_seekers(tmp_path, 120_000), Mix(sample=900, stored=1), 0)
    numbers = {int(RecommendRequest.FromString(each).seeker_id) for each in calls.seeker_ids}
    assert len(numbers) == 900
    assert min(sum(number // 40_000 == third for number in numbers) for third in range(3)) > 250


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{}\n{"radius": 5}', 'line 2: .* no field named "radius"'),
        (b"{", "line 1"),
        (b"[]", "line 1: not a JSON object"),
        (b"\n", "holds no filter"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_wrong_filter_file_is_refused_by_line(content, cause, tmp_path):
    (path := tmp_path / "filters.jsonl").write_bytes(content)
    with pytest.raises(InvalidInputError, match=cause):
        read_calls(write_seekers(tmp_path), Mix(filters=path), 0)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: steps_of(Pace(steps="200x10,800")), "'800' is not RATExSECONDS"),
        (lambda: steps_of(Pace(steps="0x10")), "'0x10' must have a rate from"),
        (lambda: steps_of(Pace(steps="5xnan")), "'5xnan' must have"),
        (lambda: Pace(steps="1x1", find_max=True), "only one of"),
        (lambda: Pace(warm_up=float("nan")), "--warm-up must be a finite number"),
        (lambda: Target(p99_ms=float("inf")), "--p99-ms must be a finite number"),
        (lambda: Mix(writes=0.1), "--writes and --ads together"),
        (lambda: Mix(wide=0.6, national=0.5), "add up to at most 1"),
    ],
)
def test_wrong_options_are_refused_by_name(make, cause):
    with pytest.raises(InvalidInputError, match=cause):
        make()


def test_another_command_s_report_cannot_be_compared_with(tmp_path):
    (tmp_path / "report.json").write_text('{"kinds": {}}')
    with pytest.raises(InvalidInputError, match=r"report\.json: not the JSON of a load test"):
        Results.read(tmp_path / "report.html")
