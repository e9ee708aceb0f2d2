"""The same calls over gRPC and HTTP, and what only HTTP can get wrong."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import grpc
import pytest
from google.protobuf.json_format import ParseDict
from google.protobuf.message_factory import GetMessageClass
from jsonschema import validate
from openapi_spec_validator import validate as validate_description

from muse_jobs import Client, Seeker
from muse_jobs.cli.processes import serving_http
from tests.docs import openapi
from tests.http.callers import (
    JSON,
    METHODS,
    RECOMMEND,
    HttpClient,
    fetch,
    outcome_of,
    path_of,
    socket_to,
)
from tests.server.harness import Cluster, attempt, eventually, free_port
from tests.support import TODAY, family, listeners, muse, refusal, write_shards

FRIEND = "https://jobs.example.org"
HEAD = f"POST {RECOMMEND} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
AD = {"adId": "é 🙂", "title": "<b>Baker</b>", "closes": "2001-01-01", "wage": 0}
SEEKER = {"seeker": {"seekerId": "s", "title": "Baker", "skills": ["a", "b"]}, "gender": "female"}
ASK = {"seekerId": "s", "adMask": "title,experienceMonths", "includeReasons": True}
SCRIPT = {
    "UpsertAd": {"ad": AD, "idempotencyKey": "once"},
    "BatchUpsertAds": {"ads": [AD, AD | {"adId": "b"}]},
    "GetAd": {"adId": AD["adId"]},
    "BatchGetAds": {"adIds": ["b", "none"]},
    "ListAds": {"pageSize": 400},
    "UpsertSeeker": {"seeker": SEEKER},
    "BatchUpsertSeekers": {"seekers": [SEEKER]},
    "GetSeeker": {"seekerId": "s"},
    "BatchGetSeekers": {"seekerIds": ["s"]},
    "ListSeekers": {},
    "RecordEvents": {
        "events": [
            {"seekerId": "s", "adId": "b", "kind": "DISMISSED", "time": "2026-01-01T09:00:00Z"}
        ]
    },
    "Recommend": ASK,
    "BatchRecommend": {"requests": [ASK, {"seekerId": "nobody"}]},
    "RecommendSimilar": {"adId": "b", "adMask": "*"},
    "MatchTitle": {"title": "Baker"},
    "BatchMatchTitles": {"titles": ["Baker"]},
    "MatchSkills": {"text": "I knead."},
    "BatchMatchSkills": {"texts": ["I knead."]},
    "DeleteAd": {"adId": "b"},
    "BatchDeleteAds": {"adIds": [AD["adId"]]},
    "DeleteSeeker": {"seekerId": "s"},
    "BatchDeleteSeekers": {"seekerIds": ["s"]},
    "RollOut": {"modelFolder": "relative", "shardsFolder": "/none"},
    "RollBack": {},
    "GetStatus": {},
}
BY_NAME = {method.name: method for method in METHODS}


@pytest.fixture(scope="module")
def few_shards(model, open_ads, tmp_path_factory):
    return write_shards(model, open_ads[:500], tmp_path_factory.mktemp("release") / "shards")


@pytest.fixture(scope="module")
def server(model, few_shards):
    options = "--at", TODAY, "--gateways=2", f"--allow-origin={FRIEND}/", "--allow-host=Proxy.test"
    with serving_http(model.folder, few_shards, *options) as started:
        yield started


@pytest.fixture
def url(server):
    return server[2]


def steady(outcome):
    """Less what differs from one call to the next."""
    if isinstance(outcome, tuple):
        return outcome
    if outcome.DESCRIPTOR.name == "ClusterStatus":
        return outcome.release_id, [each.shard for each in outcome.shards]
    for each in (outcome, *(result.response for result in getattr(outcome, "results", ()))):
        if getattr(each, "request_id", ""):
            each.ClearField("request_id")
    return outcome


def test_every_call_gives_the_same_answers_and_errors_over_each_transport(server):
    def run(client):
        with client:
            found = {}
            for name, fields in SCRIPT.items():
                request = ParseDict(fields, GetMessageClass(BY_NAME[name].input_type)())
                found[name] = steady(outcome_of(client, BY_NAME[name], request))
                if name != "Recommend":
                    found[f"empty {name}"] = steady(outcome_of(client, BY_NAME[name]))
            return found

    assert SCRIPT.keys() == BY_NAME.keys()
    expected = run(Client(server[1]))
    assert len(expected["Recommend"].matches) == 10
    assert {each[0] for each in expected.values() if isinstance(each, tuple)} > {
        grpc.StatusCode.INVALID_ARGUMENT,
        grpc.StatusCode.FAILED_PRECONDITION,
    }
    assert run(HttpClient(server[2])) == expected
    assert run(HttpClient(server[2], binary=True)) == expected


def test_the_description_is_valid_and_fits_real_requests_and_answers(url):
    described = fetch(url, "/openapi.json", None, verb="GET").body
    assert described == json.loads(openapi.text()), "run make reference"
    validate_description(described)
    assert described["paths"].keys() == set(map(path_of, METHODS))
    for schema in described["components"]["schemas"].values():
        schema["additionalProperties"] = False

    def check(value, part):
        schema = part["content"]["application/json"]["schema"]
        validate(value, schema | {"components": described["components"]})

    for name, fields in SCRIPT.items():
        operation = described["paths"][path := path_of(BY_NAME[name])]["post"]
        check(fields, operation["requestBody"])
        answer, error = fetch(url, path, json.dumps(fields)), described["components"]["responses"]
        check(answer.body, operation["responses"].get(str(answer.status), error["Error"]))


def test_an_error_has_connects_status_its_code_and_the_request_id(url):
    answer = fetch(url, body=b'{"seeker_id": "nobody"}')
    assert (answer.status, answer.body["code"]) == (404, "not_found")
    assert len(answer.headers["Trailer-Request-Id"]) == 32
    assert fetch(url, "/grpc.health.v1.Health/Check", b"{}").body == {"status": "SERVING"}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "Expecting value"),
        (b'{"seeker": {}', "Expecting ','"),
        (b'{"seeker": {}, "filter": {"min_wages": 12}}', 'no field named "min_wages"'),
        (b'{"seeker": {}, "seeker": {}}', "duplicate key seeker"),
        (b'{"seeker": {"wage": "high"}}', "wage"),
        (b"[]", "must be a JSON object"),
        (b'{"history": [' + b"{}," * 1_000_000 + b"{}]}", "history has far more items"),
        (b'{"query": "caf\xe9"}', "utf-8"),
        (rb'{"query": "\ud800"}', "surrogate"),
        (rb'{"order": "\ud800"}', "no RecommendRequest"),
        (b'{"seeker":' * 100_000, "recursion"),
        (b'{"' + b"x" * 100_000 + b'": 1}', "no field named"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_that_is_not_the_request_is_refused_with_its_cause(url, body, cause):
    answer = fetch(url, body=body)
    assert (answer.status, answer.body["code"]) == (400, "invalid_argument")
    assert cause in answer.body["message"] and len(answer.body["message"]) < 400


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (b'\xef\xbb\xbf{"seeker": {},\r\n "page_size": "2"}\r\n', {}),
        (None, {"Content-Type": "Application/JSON; charset=UTF-8"}),
        (None, {"Cookie": "other=caf\xe9"}),
        (None, {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}),
        ([b'{"seeker": {}, ', b'"pageSize": 2}'], {}),
    ],
    ids=["saved on Windows", "charset", "cookie", "Java's upgrade", "chunks"],
)
def test_a_request_as_clients_really_send_it_is_answered(url, body, headers):
    answer = fetch(url, body=body or b'{"seeker": {}, "pageSize": 2}', headers=JSON | headers)
    assert len(answer.body["matches"]) == 2


def test_a_body_is_bounded_however_it_is_sent(url):
    padded, packed = b'{"seeker": {}}'.ljust(4 << 20), JSON | {"Content-Encoding": "gzip"}
    assert fetch(url, body=padded).status == 200
    for body, headers in (
        (padded + b" ", JSON),
        ([padded, b" "], JSON),
        (gzip.compress(padded * 20), packed),
        (b"", JSON | {"Content-Length": str(10**12)}),
    ):
        assert fetch(url, body=body, headers=headers).body["code"] == "resource_exhausted"
    assert "one whole" in fetch(url, body=gzip.compress(b"") * 9, headers=packed).body["message"]


@pytest.mark.slow
def test_a_request_that_does_not_arrive_loses_its_connection_and_an_idle_one_does_not(url):
    def ends(sent):
        with socket_to(url) as connection, suppress(ConnectionError):
            connection.sendall(sent.encode())
            while connection.recv(1 << 16):
                pass
        return True

    whole = HEAD + 'Content-Length: 14\r\n\r\n{"seeker": {}}'
    begun = HEAD + "Content-Length: 14\r\n\r\n{"
    unfinished = "", "POST /", begun, whole + begun, HEAD + "X: " + "x" * 1_000_000
    with socket_to(url) as idle, ThreadPoolExecutor(len(unfinished)) as threads:
        idle.sendall(whole.encode() + begun.replace("/json", "/other").encode())
        seen = b""
        while b" 415 " not in seen:
            seen += idle.recv(1 << 16)
        idle.sendall(b'"seeker": {}}')  # The rest of the body that was refused.
        assert all(threads.map(ends, unfinished))
        idle.sendall(whole.replace("Host:", "Connection: close\r\nHost:").encode())
        assert (seen + idle.makefile("rb").read()).count(b"HTTP/1.1 200") == 2


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": FRIEND + ".other.example"}, 403),
        ({"Origin": FRIEND.replace("https", "http")}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "localhost@other.example"}, 403),
        ({"Host": "192.0.2.1"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "text/plain; application/json"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content-Type": "application/grpc-web+json"}, 415),
        ({"Content-Type": ""}, 415),
        ({"Origin": FRIEND}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "[::1]:9000"}, 200),
        ({"Host": "proxy.test", "Origin": "https://proxy.test"}, 200),
    ],
    ids=str,
)
def test_another_sites_page_cannot_write(url, headers, status):
    catalogue, ad_id = "/muse_jobs.v1.CatalogueService/", json.dumps(headers)
    body = json.dumps({"ad": AD | {"adId": ad_id}})
    answer = fetch(url, catalogue + "UpsertAd", body, JSON | headers)
    is_stored = fetch(url, catalogue + "GetAd", json.dumps({"adId": ad_id})).status == 200
    assert (answer.status, is_stored) == (status, status == 200)
    is_friend = headers.get("Origin") == FRIEND
    assert answer.headers["Access-Control-Allow-Origin"] == (FRIEND if is_friend else None)


def test_only_an_allowed_origin_passes_a_preflight_and_no_call_is_a_get(url):
    allowed = fetch(url, body=None, headers={"Origin": FRIEND}, verb="OPTIONS")
    assert (allowed.status, allowed.headers["Access-Control-Allow-Origin"]) == (200, FRIEND)
    assert "authorization" in allowed.headers["Access-Control-Allow-Headers"]
    assert fetch(url, body=None, headers={"Origin": "http://a.test"}, verb="OPTIONS").status == 403
    assert fetch(url, f"{RECOMMEND}?encoding=json&message={{}}", None, verb="GET").status == 405
    assert fetch(url, "/", None, {"Host": "other.example"}, verb="GET").status == 403
    for path in ("/../app.py", "/%2e%2e/app.py", "/muse_jobs.internal.ShardService/Search"):
        assert fetch(url, path).status == 404


def test_the_gateways_share_one_more_port(server):
    ports = {int(server[1].rpartition(":")[2]), urlsplit(server[2]).port}
    gateways = [each for each in family(server[0]) if "gateway" in each.cmdline()]
    assert [{each.port for each in listeners([one])} for one in gateways] == [ports] * 2


@pytest.mark.slow
def test_a_port_in_use_stops_the_command(url, model, few_shards):
    taken = f"--http-port={urlsplit(url).port}"
    result = muse("serve", model.folder, few_shards, "--port=0", taken)
    assert result.returncode == 1 and "is the port in use?" in result.stderr


@pytest.mark.slow
def test_deadlines_admission_and_draining_are_those_of_grpc(model, few_shards):
    with Cluster(model, few_shards) as cluster, ThreadPoolExecutor(1) as thread:
        shards, port = cluster.shard_server(), free_port()
        options = f"--http-port={port}", "--max-requests=1", "--drain-seconds=2"
        gateway = cluster.gateway([shards], *options)
        url = gateway.url
        eventually(lambda: fetch(url).status == 200)
        with shards.frozen():
            late = fetch(url, headers=JSON | {"Connect-Timeout-Ms": "50"})
            assert (late.status, late.body["code"]) == (504, "deadline_exceeded")
            client, brief = cluster.client(gateway), JSON | {"Connect-Timeout-Ms": "1"}
            waiting = thread.submit(eventually, lambda: attempt(client.recommend, Seeker()))
            eventually(lambda: fetch(url, headers=brief).status == 429)
        assert waiting.result().matches
        gateway.process.terminate()
        last = eventually(lambda: (each := fetch(url)).headers["Connection"] == "close" and each)
        assert last.status == 200
        assert gateway.process.wait() == 0


def test_options_that_cannot_work_are_refused(model, few_shards):
    line = refusal("serve", model.folder, few_shards, "--port=50051", "--http-port=50051")
    assert "--http-port must differ" in line
