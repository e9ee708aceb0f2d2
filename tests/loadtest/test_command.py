"""`muse loadtest` as its user meets it."""

import multiprocessing
import os
import threading

import grpc
import pytest
import trustme

from muse_jobs import Client, MuseError, NotFoundError, Seeker, UnavailableError
from muse_jobs.cli.processes import child, muse_command, serving_http
from muse_loadtest.load.gateway import Gateway
from muse_loadtest.load.options import Mix, Pace, Sending, Target
from muse_loadtest.load.report import build_report
from muse_loadtest.load.results import Results
from muse_loadtest.load.run import run_test
from tests.loadtest.scripted import scripted, write_seekers
from tests.server.harness import free_port
from tests.support import TODAY, family, muse, succeed, survivors, write_shards

pytestmark = pytest.mark.slow

MARKUP = "<script>alert(1)</script>"
BRIEF = Pace(rate=20, duration=1, warm_up=0)


def run(address, seekers, pace=BRIEF, **mix):
    return run_test(Gateway(address), seekers, pace, Mix(**mix), Sending(), Target())


def test_a_miss_over_mutual_tls_exits_with_3_and_the_server_s_text_stays_text(tmp_path):
    authority, tokens = trustme.CA(), set()
    own = authority.issue_cert("127.0.0.1")
    pems = {"ca": authority.cert_pem, "cert": own.cert_chain_pems[0], "key": own.private_key_pem}
    for name, pem in pems.items():
        pem.write_to_path(tmp_path / name)
    pair = pems["key"].bytes(), pems["cert"].bytes()
    credentials = grpc.ssl_server_credentials([pair], pems["ca"].bytes(), require_client_auth=True)

    def fail(request, number, context):
        tokens.add(dict(context.invocation_metadata()).get("authorization"))
        context.abort(grpc.StatusCode.INTERNAL, MARKUP)

    options = "--duration=0.5", "--warm-up=0", "--timeout=60", "--max-failures=0.5"
    files = "--seekers", write_seekers(tmp_path), "--out", tmp_path / "run.html"
    tls = [f"--tls-{name}={tmp_path / name}" for name in pems]
    with scripted(fail, credentials, model_id=MARKUP) as address:
        environment = os.environ | {"MUSE_TOKEN": "secret-word"}
        result = muse("loadtest", address, *options, *files, *tls, env=environment)
    assert result.returncode == 3, result.stderr
    assert tokens == {"Bearer secret-word"}
    page = (tmp_path / "run.html").read_text()
    assert (page.count(MARKUP), page.count("&lt;script&gt;")) == (0, 2)
    assert "secret-word" not in page + (tmp_path / "run.json").read_text()


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_a_mixed_ramp_on_a_cluster_leaves_its_ads_as_they_were_and_compares_with_a_run(
    model, open_ads, tmp_path, transport
):
    seekers, ads = write_seekers(tmp_path, 50), tmp_path / "ads.parquet"
    open_ads[:200].write_parquet(ads)
    shards = write_shards(model, open_ads[:200], tmp_path / "shards")
    with serving_http(model.folder, shards, "--at", TODAY) as started, Client(started[1]) as client:
        address = started[2 if transport == "http" else 1]
        with pytest.raises(NotFoundError, match=f"{address}: seeker_id is not in the catalogue"):
            run(address, seekers, stored=0.5)
        client.upsert_seekers(Seeker(seeker_id=str(n), title="baker") for n in range(50))
        before = client.list_ads(page_size=1_000)
        build_report(run(address, seekers)).save(tmp_path / "earlier/report.html")
        pace = "--rate=20", "--ramp-to=40", "--ramp-steps=3", "--duration=1", "--warm-up=0"
        mix = "--stored=0.5", "--wide=0.2", "--national=0.2", "--writes=0.3", "--ads", ads
        files = "--seekers", seekers, "--against", tmp_path / "earlier", "--out", tmp_path / "now"
        result = succeed("loadtest", address, *pace, *mix, *files, "--p99-ms=60000", "--timeout=60")
        assert client.list_ads(page_size=1_000) == before
    steps = Results.read(tmp_path / "now").steps
    assert [(step.rate, step.writes.in_time > 0) for step in steps] == [
        (rate, True) for rate in (20, 30, 40)
    ]
    assert "p99 in ms at 20.0/s: " in result.stdout
    assert "differ in their mix" in (tmp_path / "now/report.html").read_text()


@pytest.mark.parametrize("scheme", ["", "http://"])
def test_a_gateway_that_is_not_there_is_an_error_and_not_a_report(tmp_path, scheme):
    with pytest.raises(UnavailableError, match=(address := f"{scheme}127.0.0.1:{free_port()}")):
        run(address, write_seekers(tmp_path))


@pytest.mark.parametrize("url", ["http://", "http://127.0.0.1:99999", "https://a b"])
def test_a_wrong_url_is_refused_before_any_call(url):
    with pytest.raises(MuseError, match="is no URL"):
        Gateway(url)


def test_a_sender_that_dies_is_an_error_and_not_a_lower_rate(tmp_path):
    def kill_the_sender(request, number, context):
        for each in multiprocessing.active_children():
            if each not in others:
                each.kill()

    others = multiprocessing.active_children()
    with scripted(kill_the_sender) as address, pytest.raises(MuseError, match="processes died"):
        run(address, write_seekers(tmp_path))


def test_no_sender_outlives_a_command_that_is_killed(tmp_path):
    sending = threading.Event()
    files = "--seekers", write_seekers(tmp_path), "--out", tmp_path / "report"
    with (
        scripted(lambda *_: sending.set()) as address,
        child(muse_command("loadtest", address, *files, "--rate=20", "--duration=600")) as command,
    ):
        assert sending.wait(120)
        processes = family(command)
        command.kill()
        assert len(processes) > 1
        assert not survivors(processes[1:])
