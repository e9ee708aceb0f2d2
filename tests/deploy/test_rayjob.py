import shlex
from importlib.metadata import version
from pathlib import PurePosixPath

import yaml

from tests.deploy.tools import CHART, DEPLOY, parse, require_valid

JOB = yaml.safe_load((DEPLOY / "rayjob.yaml").read_text())["spec"]
CLUSTER = JOB["rayClusterSpec"]
(WORKERS,) = CLUSTER["workerGroupSpecs"]


def steps():
    shell, flag, script = shlex.split(JOB["entrypoint"])
    assert (shell, flag) == ("sh", "-c")
    commands = [shlex.split(each) for each in script.split("&&")]
    assert [each[:2] for each in commands] == [["muse", "train"], ["muse", "shard"]]
    return [parse(each[1:]) for each in commands]


def claim_under(path, group):
    pod = group["template"]["spec"]
    (mount,) = (
        each
        for each in pod["containers"][0]["volumeMounts"]
        if PurePosixPath(path).is_relative_to(each["mountPath"])
    )
    (volume,) = (each for each in pod["volumes"] if each["name"] == mount["name"])
    return volume["persistentVolumeClaim"]["claimName"]


def test_both_steps_join_a_cluster_that_fits_them():
    train, shard = steps()
    assert train["address"] == shard["address"] == "auto"
    limits = WORKERS["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert train["device"] == "cuda"
    assert train["workers"] == WORKERS["replicas"] * int(limits["nvidia.com/gpu"])
    assert CLUSTER["rayVersion"] == version("ray")
    assert CLUSTER["authOptions"] == {"mode": "token"}  # `ray start` aborts with no token.


def test_it_writes_the_release_that_the_chart_starts_from():
    train, shard = steps()
    releases = yaml.safe_load((CHART / "values.yaml").read_text())["releases"]
    assert str(train["out"]) == str(shard["model"]) == f"/releases/{releases['model']}"
    assert str(shard["out"]) == f"/releases/{releases['shards']}"
    for group in (CLUSTER["headGroupSpec"], WORKERS):
        assert claim_under(shard["out"], group) == releases["claim"]
        # Servers mount that volume, and have no need of the records of people.
        for private in (train["dataset"], train["checkpoints"]):
            assert claim_under(private, group) != releases["claim"]


def test_its_pods_fit_the_schemas_of_kubernetes(tmp_path):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}}
    require_valid(
        [pod | each["template"] for each in (CLUSTER["headGroupSpec"], WORKERS)], tmp_path
    )
