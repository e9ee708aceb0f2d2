# Each job named muse or muse/... is one cluster. docs/monitoring.md says what to do about each alert.
# Describe and Search are the gateways' calls to shard servers, and are left out of callers' rates.
groups:
  - name: muse
    rules:
      - alert: MuseNoGateway
        expr: |
          group by (job) (up{job=~"muse(/.+)?"}) unless group by (job) (muse_release)
          or absent(up{job=~"muse(/.+)?"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No gateway is serving, or none is scraped

      - alert: MuseShardUnserved
        expr: min by (job, shard) (muse_shard_replicas) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A gateway has no replica of {{ $labels.shard }}

      - alert: MuseCallsFailing
        expr: |
          sum by (job, method) (rate(muse_requests_total{method!~"Describe|Search", code=~"INTERNAL|UNAVAILABLE|DEADLINE_EXCEEDED"}[5m]))
          / sum by (job, method) (rate(muse_requests_total[5m])) > 0.01
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.method }} calls fail"

      - alert: MuseOverloaded
        expr: |
          sum by (job, method) (rate(muse_requests_total{method!~"Describe|Search", code="RESOURCE_EXHAUSTED"}[5m]))
          / sum by (job, method) (rate(muse_requests_total[5m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.method }} calls are shed"

      - alert: MuseSlow
        expr: |
          histogram_quantile(0.99, sum by (job, le) (rate(muse_request_seconds_bucket{method="Recommend"}[5m]))) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The 99th percentile of Recommend is above 100 ms

      - alert: MusePartialAnswers
        expr: sum by (job) (rate(muse_partial_answers_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Answers keep lacking a region

      - alert: MuseLagging
        expr: max by (job, instance) (muse_lag_seconds) > 30
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind the catalogue"

      - alert: MuseShardHasOneReplica
        expr: min by (job, shard) (muse_shard_replicas) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A gateway has only one replica of {{ $labels.shard }}

      - alert: MuseServerDown
        expr: up{job=~"muse(/.+)?"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      - alert: MuseGatewaysDisagree
        expr: count by (job) (group by (job, release) (muse_release)) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Gateways serve {{ $value }} different releases
