"""One live cluster for each runtime and shape, called as a service would, over both transports."""

import asyncio
import math
import random

import grpc
import polars as pl
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from muse_jobs import Ad, AsyncClient, Client, Filter, InvalidInputError, PastAd, Seeker
from muse_jobs.cli.processes import serving_http
from muse_jobs.index.encoder import PastAds
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.query import QueryFilter
from muse_jobs.schema.messages import to_message
from tests.http.callers import HttpClient
from tests.server.harness import ids_of
from tests.spellings import respelt
from tests.support import (
    TODAY,
    InProcess,
    family,
    far_regions,
    listening_hosts,
    obeys,
    survivors,
    write_shards,
)

SERVICE = "muse_jobs.v1.RecommendationService"
ISLAND = {"latitude": -21.1, "longitude": 55.5}
FACTORY = {"latitude": 14.6, "longitude": -61.0}


@pytest.fixture(scope="module")
def ads(open_ads, data):
    """The open ads, some closed ones, a region with three ads, and one with identical ads."""
    closed = pl.read_parquet(data / "ads.parquet").filter(pl.col("closes") < TODAY)[-1_000:]
    island = [
        ISLAND | {"ad_id": f"île-{n}", "region": region, "employer": region}
        for n, region in enumerate(["LA REUNION", "La Réunion", "La Réunion"])
    ]
    copies = [FACTORY | {"ad_id": f"copy-{n}", "region": "copies"} for n in range(3_000)]
    return pl.concat([open_ads, closed, pl.DataFrame(island + copies)], how="diagonal")


@pytest.fixture(scope="module")
def reference(model, ads, tmp_path_factory):
    return InProcess(
        model, write_shards(model, ads, tmp_path_factory.mktemp("s"), SearchMethod.AUTO)
    )


@pytest.fixture(scope="module", params=["embedded whole", "embedded split", "triton split"])
def cluster(request, model, reference):
    runtime, shape = request.param.split()
    size = "--shard-servers=3" if shape == "split" else "--gateways=2"
    options = "--runtime", runtime, "--at", TODAY, "--tier", 2, size
    options += ("--latency-target-ms=60000",)  # A busy machine must not make it shed a burst.
    with serving_http(model.folder, reference.shards, *options) as (process, address, url):
        processes = family(process)
        assert ("tritonserver" in {each.name() for each in processes}) == (runtime == "triton")
        yield processes, address, url
    assert process.returncode == 0
    assert survivors(processes) == []


@pytest.fixture(params=["grpc", "http"])
def client(request, cluster):
    with Client(cluster[1]) if request.param == "grpc" else HttpClient(cluster[2]) as connected:
        yield connected


def test_concurrent_callers_get_what_the_batch_path_gives(cluster, reference, seekers, model):
    async def ask_all():
        async with AsyncClient(cluster[1], timeout=60) as client:
            asks = (to_message(Seeker, row) for row in seekers[:300].iter_rows(named=True))
            return await asyncio.gather(*map(client.recommend, asks))

    answers = asyncio.run(ask_all())
    assert [ids_of(answer) for answer in answers] == reference.ad_ids(seekers[:300])
    assert len({answer.request_id for answer in answers}) == 300
    assert {answer.model_id for answer in answers} == {model.card.id}
    assert not any(answer.unavailable_regions for answer in answers)


@pytest.mark.parametrize("ranker", ["muse2", "preferences"])
def test_all_candidates_are_found_however_the_servers_share_them(
    client, reference, seekers, ranker
):
    """A national search for a placed seeker finds far more on one server than its share."""
    some, national = seekers[:12], QueryFilter(max_distance_km=20_000.0)
    for rows, filters in ((some, national), (some.drop("latitude", "longitude"), QueryFilter())):
        options = {"page_size": 1_000, "filter": Filter(**vars(filters)), "keep_copies": True}
        found = [
            set(ids_of(client.recommend(to_message(Seeker, row), ranker=ranker, **options)))
            for row in rows.to_dicts()
        ]
        assert found == [
            *map(set, reference.ad_ids(rows, ranker=ranker, top=1_000, filters=filters))
        ]


def test_no_filter_is_broken_and_none_shortens_an_answer_needlessly(client, ads, seekers, model):
    rng, rows = random.Random(0), ads.to_dicts()

    def some(column, count):
        values = ads[column].drop_nulls().unique().sort().to_list()
        return tuple(rng.sample(values, count)) if rng.random() < 0.4 else ()

    for seeker in seekers[:60].iter_rows(named=True):
        filters = QueryFilter(
            max_distance_km=rng.choice([None, 5.0, 40.0, 400.0]),
            min_wage=rng.choice([None, 13.0, 19.5]),
            full_time=rng.choice([None, None, True, False]),
            regions=some("region", 3),
            contracts=some("contract", 1),
            occupations=some("occupation", 20),
            excluded_ad_ids=some("ad_id", 1_000),
        )
        answer = client.recommend(
            to_message(Seeker, seeker), page_size=5_000, filter=Filter(**vars(filters))
        )
        far = far_regions(rows, seeker, radius := model.card.radius_km)
        allowed = {ad["ad_id"] for ad in rows if obeys(ad, seeker, filters, radius, TODAY, far)}
        assert set(ids_of(answer)) <= allowed
        assert len(set(ids_of(answer))) == len(answer.matches) == min(len(allowed), 1_000)
        scores = [match.score for match in answer.matches]
        assert scores == sorted(scores, reverse=True)


def test_a_seeker_near_a_border_gets_ads_from_both_sides(client, open_ads):
    on_site = open_ads.filter(~pl.col("remote")).drop_nulls("latitude")
    west, east = (on_site.filter(region=name) for name in ("region-01", "region-02"))
    gaps = [(pl.col(name) - pl.col(f"{name}_right")) ** 2 for name in ("latitude", "longitude")]
    places = (side.select("latitude", "longitude") for side in (west, east))
    closest = next(places).join(next(places), how="cross").sort(gaps[0] + gaps[1]).row(0)
    seeker = Seeker(latitude=(closest[0] + closest[2]) / 2, longitude=(closest[1] + closest[3]) / 2)
    found = on_site.filter(pl.col("ad_id").is_in(ids_of(client.recommend(seeker, page_size=100))))
    assert {"region-01", "region-02"} <= set(found["region"])


@pytest.mark.parametrize(
    "seeker",
    [Seeker(), Seeker(skills=["juggling"], occupation="?", title="\0'; -- 🙂"), Seeker(wage=1e7)],
    ids=["empty", "unknown terms", "extreme"],
)
def test_an_unusual_seeker_gets_an_answer(client, seeker):
    scores = [match.score for match in client.recommend(seeker).matches]
    assert len(scores) == 10
    assert all(map(math.isfinite, scores))


def test_categories_match_whatever_their_spelling(client, seekers):
    def ask(seeker, regions, **options):
        return client.recommend(
            to_message(Seeker, seeker), filter=Filter(regions=regions), **options
        )

    for seeker in seekers[:10].iter_rows(named=True):
        expected = ask(seeker, ["region-01", "region-02"]).matches
        assert ask(respelt(seeker), ["RÉGION-01", "Region - 02"]).matches == expected
    assert len(ask(ISLAND, ["lareunion"]).matches) == 3
    assert len(ask(ISLAND, ["lareunion"], max_ads_per_employer=1).matches) == 1
    shards = {each.shard for each in client.status().shards}
    assert shards & {"LA REUNION", "La Réunion"} == {"La Réunion"}


def test_tiny_and_repetitive_regions_answer(client):
    def near(place, region):
        return ids_of(client.recommend(Seeker(**place), filter=Filter(regions=[region])))

    assert sorted(near(ISLAND, "La Réunion")) == ["île-0", "île-1", "île-2"]
    assert len(set(near(FACTORY, "copies"))) == 10
    assert near(ISLAND, "copies") == near(ISLAND, "Atlantis") == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"seeker": None}, "seeker is required"),
        ({"page_size": -1}, "page_size"),
        ({"seeker": Seeker(latitude=91, longitude=0)}, "seeker.latitude must be a number from -90"),
        ({"seeker": Seeker(latitude=45)}, "seeker.latitude and longitude"),
        ({"seeker": Seeker(wage=math.nan)}, "seeker.wage"),
        ({"seeker": Seeker(title="x" * 1_001)}, "seeker.title must have at most 1,000"),
        ({"seeker": Seeker(skills=["x"] * 257)}, "seeker.skills must have at most 256"),
        ({"seeker": Seeker(text="o" + "\u0301\u0323" * 24_000)}, "seeker.text .* 30 combining"),
        ({"seeker": Seeker(skills=["a", "\uff9e\u00ad" * 31])}, "seeker.skills .* 30 combining"),
        ({"filter": Filter(regions=["\u0f73" * 16])}, "filter.regions .* 30 combining"),
        ({"history": [PastAd(ad=Ad(title="\u0344" * 16))]}, "ad.title .* 30 combining"),
        ({"filter": Filter(max_distance_km=-1)}, "filter.max_distance_km"),
        ({"filter": Filter(min_wage=math.inf)}, "filter.min_wage"),
        ({"filter": Filter(regions=[" "])}, "filter.regions must not hold an empty item"),
        ({"filter": Filter(excluded_ad_ids=["x"] * 1_001)}, "filter.excluded_ad_ids"),
        ({"filter": Filter(contracts=["permanent\0"])}, "filter.contracts holds a NUL"),
        ({"history": [PastAd()]}, r"history\[0\].ad is required"),
        ({"history": [PastAd(ad=Ad(), date="2026-02-30")]}, r"history\[0\].date must be a date"),
        ({"history": [PastAd(ad=Ad(hours=200))]}, r"history\[0\].ad.hours"),
        ({"history": [PastAd(ad=Ad())] * 101}, "history must have at most 100"),
    ],
)
def test_a_bad_request_is_an_invalid_argument_that_names_the_field(client, call, message):
    with pytest.raises(InvalidInputError, match=message) as caught:
        client.recommend(**{"seeker": Seeker()} | call)
    assert caught.value.__cause__.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_history_moves_the_ranking_and_is_not_offered_again(client, open_ads, seekers, reference):
    seeker = seekers.drop_nulls("latitude")[0]
    before = ids_of(client.recommend(to_message(Seeker, seeker.row(0, named=True)), page_size=60))
    past = open_ads.filter(pl.col("ad_id").is_in(before[:1] + before[-29:]))
    past = past.with_columns(owner=0, date=pl.lit(TODAY) - pl.duration(days=pl.int_range(30)))
    history = [PastAd(ad=to_message(Ad, ad), date=str(ad["date"])) for ad in past.to_dicts()]
    after = ids_of(client.recommend(to_message(Seeker, seeker.row(0, named=True)), history=history))
    assert not set(after) & set(past["ad_id"])
    assert after != before[1:11]
    assert [after] == reference.ad_ids(seeker, past=PastAds.of_events(past))


def test_an_oversized_request_is_not_reported_as_overload(client):
    with pytest.raises(InvalidInputError, match="at most 4 MiB"):
        client.recommend(Seeker(), history=[PastAd(ad=Ad(text="x" * 50_000))] * 100)


def test_health_and_reflection_answer(cluster):
    with grpc.insecure_channel(cluster[1]) as channel:
        for service in ("", SERVICE):
            request = health_pb2.HealthCheckRequest(service=service)
            status = health_pb2_grpc.HealthStub(channel).Check(request).status
            assert status == health_pb2.HealthCheckResponse.SERVING
        reflected = ProtoReflectionDescriptorDatabase(channel)
        assert SERVICE in reflected.get_services()
        assert reflected.FindFileContainingSymbol(SERVICE).service[0].method[0].name == "Recommend"


def test_everything_listens_on_loopback_and_nothing_loads_torch_or_ray(cluster):
    processes, *_ = cluster
    assert listening_hosts(processes) == {"127.0.0.1"}
    libraries = {part.path for process in processes for part in process.memory_maps()}
    assert any("onnxruntime" in path for path in libraries)
    assert not [path for path in libraries if "/torch/" in path or "/ray/" in path]
