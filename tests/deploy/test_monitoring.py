"""The dashboard, the alerts and their manual, against what running servers export."""

import json
import re
from collections import defaultdict

import grpc
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from muse_server.telemetry.metrics import STAGES
from tests.deploy.tools import MONITORING, output, run
from tests.support import ROOT

DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
(GROUP,) = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
RULES = GROUP["rules"]
MANUAL = ROOT / "docs/reference/monitoring.md"

_MATCHER = re.compile(r'(\w+)(?:=~|!~|!=|=)"([^"]*)"')
_SELECTOR = re.compile(r"(\w+)\{([^}]*)\}")
_GROUPING = re.compile(r"\b(?:by|on) \(([^)]*)\)")
_METRIC = re.compile(r"\b([a-z]\w*)\b(?!\s*\()")
_OPERATORS = {"and", "or", "unless", "sum", "min", "max", "count", "group", "offset"}


@pytest.fixture(scope="module")
def families(composed):
    pages = composed.metrics_pages
    return [family for page in pages for family in text_string_to_metric_families(page)]


@pytest.fixture(scope="module")
def exported(families):
    """By metric and label, the values that were seen."""
    seen = defaultdict(lambda: defaultdict(set))
    for sample in (sample for family in families for sample in family.samples):
        labels = seen[sample.name]
        for label, value in sample.labels.items():
            labels[label].add(value)
    for labels in (seen["up"], *seen.values()):
        labels.update(job=None, instance=None)  # Prometheus adds these.
        if "code" in labels:
            labels["code"] |= {code.name for code in grpc.StatusCode}
        if "stage" in labels:
            assert labels["stage"] <= STAGES.keys()
            labels["stage"].add("compact")  # This cluster is too young for one.
    return {name: dict(labels) for name, labels in seen.items()}


def unknown_names(expression, shown, exported):
    """The metrics, labels and label values that no server exports. `shown` are labels too."""
    bare = _GROUPING.sub("", re.sub(r"\{[^}]*\}|\[[^]]*\]", "", expression))
    metrics = set(_METRIC.findall(bare)) - _OPERATORS
    if unknown := metrics - exported.keys():
        return unknown
    grouped = {label for each in _GROUPING.findall(expression) for label in each.split(", ")}
    unknown = (grouped | shown).difference(*(exported[metric] for metric in metrics))
    for metric, matchers in _SELECTOR.findall(expression):
        for label, values in _MATCHER.findall(matchers):
            if label not in exported[metric]:
                unknown.add(label)
            elif exported[metric][label] is not None:
                unknown |= set(values.split("|")) - exported[metric][label]
    return unknown


def test_the_dashboard_names_only_what_is_exported(exported):
    for target in TARGETS:
        shown = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
        assert unknown_names(target["expr"], shown, exported) == set(), target["expr"]
    _, jobs = DASHBOARD["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", jobs["query"]).groups()
    assert label in exported[metric]


def test_the_alerts_name_only_what_is_exported(exported):
    for rule in RULES:
        shown = set(re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"]))
        assert unknown_names(rule["expr"], shown, exported) == set(), rule["alert"]


@pytest.mark.parametrize(
    ("expression", "slip"),
    [
        ("sum(rate(muse_requests[5m]))", "muse_requests"),
        ("min by (region) (muse_shard_replicas)", "region"),
        ('muse_lag_seconds{shard="north"}', "shard"),
        ('muse_stage_seconds_count{stage=~"merge|rerank"}', "rerank"),
    ],
)
def test_a_wrong_name_would_be_found(exported, expression, slip):
    assert unknown_names(expression, set(), exported) == {slip}


def test_the_manual_lists_every_metric_and_alert(families):
    listed = set(re.findall(r"^\| `((?:muse_|Muse)\w+)`", MANUAL.read_text(), re.MULTILINE))
    metrics = {
        family.name + "_total" * (family.type == "counter")
        for family in families
        if family.name.startswith("muse_")
    }
    assert listed == metrics | {rule["alert"] for rule in RULES}


def test_each_alert_fires_when_it_should():
    output(run("promtool", "check", "rules", "--lint-fatal", MONITORING / "alerts.yaml"))
    files = sorted(MONITORING.glob("*.test.yaml"))
    output(run("promtool", "test", "rules", *files))
    cases = [case for file in files for case in yaml.safe_load(file.read_text())["tests"]]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    fired = {check["alertname"] for check in checks if check.get("exp_alerts")}
    assert fired == {rule["alert"] for rule in RULES}


def test_the_dashboards_queries_are_valid_promql(tmp_path):
    rules = [
        {"record": f"query_{number}", "expr": target["expr"].replace("$__rate_interval", "1m")}
        for number, target in enumerate(TARGETS)
    ]
    file = tmp_path / "queries.yaml"
    file.write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(TARGETS)} rules found" in output(run("promtool", "check", "rules", file))
