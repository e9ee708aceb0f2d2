# promtool test rules alerts.test.yaml
# Each case has series that must raise the alert, beside series that must not.
rule_files: [alerts.yaml]

tests:
  - name: a cluster whose gateway has gone
    interval: 1m
    input_series:
      - { series: 'up{job="muse/a/lost"}', values: 1x20 }
      - { series: 'muse_release{job="muse/a/lost"}', values: 1x5 stale }
      - { series: 'up{job="muse"}', values: 1x20 }
      - { series: 'muse_release{job="muse"}', values: 1x20 }
      - { series: 'up{job="museum"}', values: 1x20 }
    alert_rule_test:
      - { alertname: MuseNoGateway, eval_time: 7m }
      - alertname: MuseNoGateway
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, job: muse/a/lost }
            exp_annotations: &no-gateway { summary: "No gateway is serving, or none is scraped" }

  - name: nothing is scraped
    interval: 1m
    input_series:
      - { series: 'up{job="node"}', values: 1x20 }
    alert_rule_test:
      - alertname: MuseNoGateway
        eval_time: 2m
        exp_alerts:
          - { exp_labels: { severity: critical }, exp_annotations: *no-gateway }

  - name: replicas, as the worst-placed gateway sees them
    interval: 1m
    input_series:
      - { series: 'muse_shard_replicas{job="muse", instance="a", shard="north"}', values: 0x20 }
      - { series: 'muse_shard_replicas{job="muse", instance="b", shard="north"}', values: 2x20 }
      - { series: 'muse_shard_replicas{job="muse", instance="a", shard="south"}', values: 1x20 }
      - { series: 'muse_shard_replicas{job="muse", instance="a", shard="west"}', values: 1x9 2x10 }
    alert_rule_test:
      - alertname: MuseShardUnserved
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, job: muse, shard: north }
            exp_annotations: { summary: A gateway has no replica of north }
      - { alertname: MuseShardHasOneReplica, eval_time: 9m }
      - alertname: MuseShardHasOneReplica
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: muse, shard: south }
            exp_annotations: { summary: A gateway has only one replica of south }

  - name: failing writes show beside many good reads, and callers' mistakes are not failures
    interval: 1m
    input_series:
      - { series: 'muse_requests_total{job="muse", method="Recommend", code="OK"}', values: 0+9000x20 }
      - { series: 'muse_requests_total{job="muse", method="Recommend", code="INVALID_ARGUMENT"}', values: 0+490x20 }
      - { series: 'muse_requests_total{job="muse", method="Recommend", code="DEADLINE_EXCEEDED"}', values: 0+10x20 }
      - { series: 'muse_requests_total{job="muse", method="Recommend", code="RESOURCE_EXHAUSTED"}', values: 0+500x20 }
      - { series: 'muse_requests_total{job="muse", method="UpsertAd", code="OK"}', values: 0+3x20 }
      - { series: 'muse_requests_total{job="muse", method="UpsertAd", code="UNAVAILABLE"}', values: 0+1x20 }
      - { series: 'muse_requests_total{job="muse", method="Search", code="UNAVAILABLE"}', values: 0+50x20 }
      - { series: 'muse_requests_total{job="muse", method="Search", code="RESOURCE_EXHAUSTED"}', values: 0+50x20 }
    alert_rule_test:
      - alertname: MuseCallsFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, job: muse, method: UpsertAd }
            exp_annotations: { summary: 25% of UpsertAd calls fail }
      - alertname: MuseOverloaded
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: muse, method: Recommend }
            exp_annotations: { summary: 5% of Recommend calls are shed }

  - name: 2% of recommendations over 100 ms, against 0.5% and a slow rollout
    interval: 1m
    input_series:
      - { series: 'muse_request_seconds_bucket{job="muse", method="Recommend", le="0.1"}', values: 0+980x20 }
      - { series: 'muse_request_seconds_bucket{job="muse", method="Recommend", le="0.25"}', values: 0+1000x20 }
      - { series: 'muse_request_seconds_bucket{job="muse", method="Recommend", le="+Inf"}', values: 0+1000x20 }
      - { series: 'muse_request_seconds_bucket{job="muse/a/b", method="Recommend", le="0.1"}', values: 0+995x20 }
      - { series: 'muse_request_seconds_bucket{job="muse/a/b", method="Recommend", le="0.25"}', values: 0+1000x20 }
      - { series: 'muse_request_seconds_bucket{job="muse/a/b", method="Recommend", le="+Inf"}', values: 0+1000x20 }
      - { series: 'muse_request_seconds_bucket{job="muse/a/b", method="RollOut", le="+Inf"}', values: 0+100x20 }
    alert_rule_test:
      - alertname: MuseSlow
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: muse }
            exp_annotations: { summary: The 99th percentile of Recommend is above 100 ms }

  - name: partial answers that go on, against one burst
    interval: 1m
    input_series:
      - { series: 'muse_partial_answers_total{job="muse"}', values: 0+2x20 }
      - { series: 'muse_partial_answers_total{job="muse/a/b"}', values: 0x8 500x11 }
    alert_rule_test:
      - alertname: MusePartialAnswers
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: muse }
            exp_annotations: { summary: Answers keep lacking a region }

  - name: a server that has stopped following the catalogue
    interval: 1m
    input_series:
      - { series: 'muse_lag_seconds{job="muse", instance="a", release="one"}', values: 0+60x20 }
      - { series: 'muse_lag_seconds{job="muse", instance="b", release="one"}', values: 0.2x20 }
    alert_rule_test:
      - { alertname: MuseLagging, eval_time: 2m }
      - alertname: MuseLagging
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, job: muse, instance: a }
            exp_annotations: { summary: a is 3m 0s behind the catalogue }

  - name: a server that stays down, against a restart and another product
    interval: 1m
    input_series:
      - { series: 'up{job="muse", instance="a"}', values: 0x20 }
      - { series: 'up{job="muse", instance="b"}', values: 1x3 0x2 1x10 }
      - { series: 'up{job="node", instance="c"}', values: 0x20 }
    alert_rule_test:
      - alertname: MuseServerDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: muse, instance: a }
            exp_annotations: { summary: a cannot be scraped }

  - name: a gateway left on the old release, against two that agree
    interval: 1m
    input_series:
      - { series: 'muse_release{job="muse", instance="a", release="old"}', values: 1x20 }
      - { series: 'muse_release{job="muse", instance="b", release="new"}', values: 1x20 }
      - { series: 'muse_release{job="muse/a/b", instance="a", release="other"}', values: 1x20 }
      - { series: 'muse_release{job="muse/a/b", instance="b", release="other"}', values: 1x20 }
    alert_rule_test:
      - { alertname: MuseGatewaysDisagree, eval_time: 9m }
      - alertname: MuseGatewaysDisagree
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: muse }
            exp_annotations: { summary: Gateways serve 2 different releases }

  - name: an old model, a fresh one, and one of unknown age
    interval: 5m
    input_series:
      - { series: 'muse_model_age_seconds{job="muse"}', values: 3456000x20 }
      - { series: 'muse_model_age_seconds{job="muse/a/fresh"}', values: 86400x20 }
      - { series: 'muse_model_age_seconds{job="muse/a/unknown"}', values: NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN }
    alert_rule_test:
      - { alertname: MuseModelStale, eval_time: 55m }
      - alertname: MuseModelStale
        eval_time: 1h
        exp_alerts:
          - exp_labels: { severity: warning, job: muse }
            exp_annotations: { summary: "The model was trained 40d 0h 0m 0s ago" }

  - name: a feed and a caller whose codes have changed, and a caller too small to tell
    interval: 5m
    input_series:
      - { series: 'muse_unknown_ad_terms_ratio{job="muse", kind="codes"}', values: 0.5x30 }
      - { series: 'muse_unknown_ad_terms_ratio{job="muse", kind="words"}', values: 0.2x30 }
      - { series: 'muse_request_terms_total{job="muse", kind="codes"}', values: 0+2000x30 }
      - { series: 'muse_unknown_request_terms_total{job="muse", kind="codes"}', values: 0+1000x30 }
      - { series: 'muse_request_terms_total{job="muse", kind="words"}', values: 0+2000x30 }
      - { series: 'muse_unknown_request_terms_total{job="muse", kind="words"}', values: 0+400x30 }
      - { series: 'muse_request_terms_total{job="muse/a/small", kind="words"}', values: 0+10x30 }
      - { series: 'muse_unknown_request_terms_total{job="muse/a/small", kind="words"}', values: 0+10x30 }
    alert_rule_test:
      - alertname: MuseUnknownTermsInAds
        eval_time: 1h
        exp_alerts:
          - exp_labels: { severity: warning, job: muse, kind: codes }
            exp_annotations: { summary: "The model does not know 50% of the codes in ads" }
      - alertname: MuseUnknownTermsInRequests
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: warning, job: muse, kind: codes }
            exp_annotations: { summary: "The model does not know 50% of the codes in requests" }

  - name: many empty answers, a few, and a quiet night
    interval: 1m
    input_series:
      - { series: 'muse_answers_total{job="muse"}', values: 0+100x40 }
      - { series: 'muse_empty_answers_total{job="muse"}', values: 0+25x40 }
      - { series: 'muse_answers_total{job="muse/a/few"}', values: 0+100x40 }
      - { series: 'muse_empty_answers_total{job="muse/a/few"}', values: 0+5x40 }
      - { series: 'muse_answers_total{job="muse/a/quiet"}', values: 0+1x40 }
      - { series: 'muse_empty_answers_total{job="muse/a/quiet"}', values: 0+1x40 }
    alert_rule_test:
      - alertname: MuseAnswersEmpty
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, job: muse }
            exp_annotations: { summary: "25% of answers are empty" }
