"""What one request leaves in the metrics, the traces and the logs."""

import json
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from muse_jobs import InvalidInputError, Seeker, StoredSeeker
from tests.http.callers import HttpClient
from tests.server.harness import Cluster, eventually, free_port

TRACE = "0af7651916cd43dd8448eb211c80319c"
PRIVATE = "private"


class Collector(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []

    def Export(self, request, context):
        for source in request.resource_spans:
            self.spans += [span for scope in source.scope_spans for span in scope.spans]
        return trace_service_pb2.ExportTraceServiceResponse()


@pytest.fixture(scope="module", params=["grpc", "http"])
def seen(request, model, few_shards, tmp_path_factory):
    """After one traced call by a stored seeker, and one bad call."""
    folder, collector = tmp_path_factory.mktemp("seen"), Collector()
    receiver = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(collector, receiver)
    traces = f"--otlp-endpoint=http://127.0.0.1:{receiver.add_insecure_port('127.0.0.1:0')}"
    receiver.start()
    ports = free_port(), free_port()
    seeker = Seeker(seeker_id=f"{PRIVATE}-id", title=f"{PRIVATE} title", wage=31.41592)
    with Cluster(model, few_shards, folder / "muse.sqlite", folder / "log") as cluster:
        servers = [
            cluster.shard_server(traces, "--share=1/2", f"--metrics-port={ports[1]}"),
            cluster.shard_server(traces, "--share=2/2"),
        ]
        gateway = cluster.gateway(servers, traces, f"--metrics-port={ports[0]}", "--http-port=0")
        client = HttpClient(gateway.url) if request.param == "http" else cluster.client(gateway)
        assert gateway.address
        client.upsert_seekers([StoredSeeker(seeker=seeker, gender=f"{PRIVATE} gender")])
        with pytest.raises(InvalidInputError):
            client.recommend(seeker, ranker=PRIVATE)
        client._metadata = [("traceparent", f"00-{TRACE}-b7ad6b7169203331-01")]
        answer = client.recommend(seeker_id=seeker.seeker_id)
        scrapes = [fetch(port, "metrics") for port in ports]
        assert fetch(ports[0], "ready") == ""
    eventually(lambda: collector.spans)
    receiver.stop(None)
    log = (folder / "log").read_text()
    return SimpleNamespace(answer=answer, scrapes=scrapes, spans=collector.spans, log=log)


def fetch(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/{path}") as response:
        return response.read().decode()


def series(scrape, name):
    families = text_string_to_metric_families(scrape)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return {
        " ".join(each.labels[key] for key in sorted(each.labels)): each.value for each in samples
    }


def test_metrics_count_calls_by_code_stage_and_shard(seen, model):
    gateway, server = seen.scrapes
    assert series(gateway, "muse_requests_total") == {
        "OK BatchUpsertSeekers": 1,
        "OK Recommend": 1,
        "INVALID_ARGUMENT Recommend": 1,
    }
    stages = "catalogue_write", "catalogue_read", "encode", "fan_out", "merge"
    assert series(gateway, "muse_stage_seconds_count") == dict.fromkeys(stages, 1)
    shards = dict.fromkeys(("_anywhere", "region-01", "region-02"), 1)
    assert series(gateway, "muse_shard_seconds_count") == shards
    assert series(gateway, "muse_shard_replicas") == shards | {"_anywhere": 2}
    assert series(server, "muse_stage_seconds_count")["search"] == 1
    assert 200 < sum(series(server, "muse_shard_ads").values()) < 400


def test_the_callers_trace_goes_on_into_each_shard_server(seen):
    spans = {span.span_id: span for span in seen.spans if span.trace_id.hex() == TRACE}

    def ancestry(span):
        parent = spans.get(span.parent_span_id)
        return [*(ancestry(parent) if parent else ()), span.name]

    paths = [ancestry(span) for span in spans.values() if span.name == "search"]
    assert paths == [["Recommend", "fan_out", "shard", "search"]] * 2


def test_each_log_line_is_json_and_a_call_can_be_found_by_its_request_id(seen):
    lines = [json.loads(line) for line in seen.log.splitlines()]
    (line,) = (each for each in lines if each.get("request_id") == seen.answer.request_id)
    assert (line["role"], line["message"], line["code"]) == ("gateway", "Recommend", "OK")


def test_nothing_of_a_seeker_is_in_the_logs_the_metrics_or_the_traces(seen):
    everything = "".join([seen.log, *seen.scrapes, *map(str, seen.spans)])
    assert PRIVATE not in everything
    assert "31.4159" not in everything
