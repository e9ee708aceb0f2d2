"""What the chart renders."""

import pytest
import yaml

from tests.deploy.tools import (
    CHART,
    MONITORING,
    OLDEST_KUBERNETES,
    helm_template,
    output,
    parse,
    pods_of,
    render,
    require_reachable,
    require_valid,
    run,
    selected,
)

REGIONAL = {
    "shardServers": {
        "triton": {"enabled": True, "queuedCalls": 0.5},
        "nodeSelector": {"gpu": "t4"},
    },
    "groups": [
        {"name": "north", "regions": ["Hauts de France", "1"], "replicas": {"max": 20}},
        {
            "name": "rest",
            "share": "1/2",
            "replicas": {"min": 3, "max": 3},
            "triton": {"enabled": False},
            "extraArgs": ["--search=exact"],
        },
    ],
    "monitoring": {"podMonitor": True, "otlpEndpoint": "http://collector:4317"},
}


@pytest.fixture(scope="module")
def objects():
    return render(REGIONAL, f"--set-file=monitoring.rules={MONITORING / 'alerts.yaml'}")


def arguments_of(pod):
    return pod["spec"]["containers"][0]["args"]


@pytest.mark.parametrize("values", [{}, REGIONAL], ids=["default", "regional"])
def test_helm_finds_no_fault(values):
    options = "--strict", f"--kube-version={OLDEST_KUBERNETES}", "--values=-"
    output(run("helm", "lint", CHART, *options, input=yaml.safe_dump(values)))


def test_its_objects_fit_the_schemas_of_kubernetes(objects, tmp_path):
    built_in = [each for each in objects.values() if "coreos.com" not in each["apiVersion"]]
    require_valid(built_in, tmp_path)


def test_a_group_changes_only_what_it_names(objects):
    north, rest = (pods_of(objects)[f"muse-shards-{name}"] for name in ("north", "rest"))
    assert list(parse(arguments_of(north))["shard"]) == ["Hauts de France", "1"]
    assert parse(arguments_of(rest))["share"] == "1/2"
    assert parse(arguments_of(rest))["search"] == "exact"
    assert parse(arguments_of(rest))["triton_url"] is None
    assert "initContainers" not in rest["spec"]
    (triton,) = north["spec"]["initContainers"]
    assert triton["resources"]["limits"] == {"nvidia.com/gpu": 1}
    assert north["spec"]["nodeSelector"] == {"gpu": "t4"}


def test_replicas_are_fixed_or_scaled_and_never_both(objects):
    scaler = objects["HorizontalPodAutoscaler", "muse-shards-north"]["spec"]
    assert (scaler["minReplicas"], scaler["maxReplicas"]) == (2, 20)
    assert "replicas" not in objects["Deployment", scaler["scaleTargetRef"]["name"]]["spec"]
    assert objects["Deployment", "muse-shards-rest"]["spec"]["replicas"] == 3
    assert ("HorizontalPodAutoscaler", "muse-shards-rest") not in objects


def test_tritons_metrics_are_scraped_and_its_queue_scales_its_group(objects):
    (triton,) = pods_of(objects)["muse-shards-north"]["spec"]["initContainers"]
    (port,) = triton["ports"]
    assert f"--metrics-port={port['containerPort']}" in triton["args"]
    scraped = objects["PodMonitor", "muse"]["spec"]["podMetricsEndpoints"]
    assert [each["port"] for each in scraped] == ["metrics", port["name"]]
    _, queue = objects["HorizontalPodAutoscaler", "muse-shards-north"]["spec"]["metrics"]
    assert queue["pods"]["target"]["averageValue"] == "0.5"
    assert len(objects["HorizontalPodAutoscaler", "muse-gateway"]["spec"]["metrics"]) == 1


def test_each_selector_finds_its_own_pods(objects):
    pods = pods_of(objects)

    def found(kind, name):
        selector = objects[kind, name]["spec"]["selector"]
        return selected(selector.get("matchLabels", selector), pods)

    for name in pods:
        assert found("Deployment", name) == found("PodDisruptionBudget", name) == {name}
    assert found("Service", "muse-gateway") == {"muse-gateway"}
    assert found("Service", "muse-shards") == {"muse-shards-north", "muse-shards-rest"}
    assert found("PodMonitor", "muse") == pods.keys()


def test_a_new_group_leaves_the_gateways_running():
    one, two = render({}), render({"groups": [{"name": "all"}, {"name": "more"}]})
    assert one["Deployment", "muse-gateway"] == two["Deployment", "muse-gateway"]


def test_a_pod_is_not_killed_before_it_has_drained():
    for pod in pods_of(render({"drainSeconds": 90})).values():
        assert parse(arguments_of(pod))["drain_seconds"] == 90
        assert pod["spec"]["terminationGracePeriodSeconds"] > 100


def test_the_rules_are_carried_whole(objects):
    rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())
    assert objects["PrometheusRule", "muse"]["spec"] == rules


def test_insecure_servers_need_no_certificate_and_no_tokens():
    for pod in pods_of(render({"insecure": True})).values():
        require_reachable(arguments_of(pod))
        assert not any("secret" in volume for volume in pod["spec"]["volumes"])


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"secrets": {"tls": ""}}, "secrets.tls"),
        ({"secrets": {"tokens": ""}}, "secrets.tokens"),
        ({"groups": []}, "groups"),
        ({"groups": [{"name": "a"}, {"name": "a"}]}, "two groups are named a"),
        ({"groups": [{"name": "a", "region": "north"}]}, "region"),
        ({"groups": [{"name": "Île de France"}]}, "name"),
    ],
)
def test_values_that_cannot_work_are_refused(values, named):
    result = helm_template(values)
    assert result.returncode and named in result.stderr


def test_a_schedule_adds_a_cron_job_that_retrains_over_tls_with_a_token(tmp_path):
    assert ("CronJob", "muse-retrain") not in render({})
    values = {"schedule": "17 3 * * *", "extraArgs": ["--max-gap=wage=0.02"]}
    job = render({"retrain": values})["CronJob", "muse-retrain"]
    require_valid([job], tmp_path)
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    given = parse([*container["args"], "--database=from-the-secret"])
    assert (given["server"], list(given["max_gap"])) == ("muse-gateway:50051", ["wage=0.02"])
    assert given["tls_ca"]
    assert {"MUSE_DATABASE", "MUSE_TOKEN"} <= {each["name"] for each in container["env"]}
