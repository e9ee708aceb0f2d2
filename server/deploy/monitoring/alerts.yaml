# Each job named muse or muse/... is one cluster. The comment above an alert says what to do about it.
# The thresholds are starting points. After changing one, change its case in alerts.test.yaml too.
# Describe and Search are the gateways' calls to shard servers, and are left out of callers' rates.
groups:
  - name: muse
    rules:
      # No gateway is serving, or no job is named muse. Read a gateway's last log line. It exits if
      # no shard server answers in its first minute, so check their address and certificate.
      - alert: MuseNoGateway
        expr: |
          group by (job) (up{job=~"muse(/.+)?"}) unless group by (job) (muse_release)
          or absent(up{job=~"muse(/.+)?"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No gateway is serving, or none is scraped

      # Answers lack a region, because a gateway has no replica of its shard. `muse status` shows
      # whether its servers are down, or none was told to hold it.
      - alert: MuseShardUnserved
        expr: min by (job, shard) (muse_shard_replicas) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A gateway has no replica of {{ $labels.shard }}

      # Over 1% of a method's calls fail. For the catalogue and stored seekers, check the database;
      # otherwise check the shard servers and Triton. For INTERNAL, find the log line with a
      # `stack`. After a rollout, try `muse rollback`.
      - alert: MuseCallsFailing
        expr: |
          sum by (job, method) (rate(muse_requests_total{method!~"Describe|Search", code=~"INTERNAL|UNAVAILABLE|DEADLINE_EXCEEDED"}[5m]))
          / sum by (job, method) (rate(muse_requests_total[5m])) > 0.01
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.method }} calls fail"

      # Over 1% of a method's calls are refused. Add replicas of whichever servers use a full core.
      # For writes, send fewer and larger batches.
      - alert: MuseOverloaded
        expr: |
          sum by (job, method) (rate(muse_requests_total{method!~"Describe|Search", code="RESOURCE_EXHAUSTED"}[5m]))
          / sum by (job, method) (rate(muse_requests_total[5m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.method }} calls are shed"

      # Recommend's p99 is over 100 ms. Find the stage that grew. For `encode`, add gateways. For
      # `fan_out`, add replicas of the slow shard, or split it with `muse shard --max-ads`.
      - alert: MuseSlow
        expr: |
          histogram_quantile(0.99, sum by (job, le) (rate(muse_request_seconds_bucket{method="Recommend"}[5m]))) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The 99th percentile of Recommend is above 100 ms

      # Some answers lack a region. "Failed queries" on the dashboard names the shard. If it has
      # replicas, they are too slow for the callers' deadline.
      - alert: MusePartialAnswers
        expr: sum by (job) (rate(muse_partial_answers_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Answers keep lacking a region

      # A shard server is over 30 s behind the catalogue, so its answers are stale. If all lag,
      # check the database. If one does, read its log and check its Triton.
      - alert: MuseLagging
        expr: max by (job, instance) (muse_lag_seconds) > 30
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind the catalogue"

      # Restore or add a replica, because the next failure would lose the region.
      - alert: MuseShardHasOneReplica
        expr: min by (job, shard) (muse_shard_replicas) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A gateway has only one replica of {{ $labels.shard }}

      # A server does not answer scrapes. Read its last log line. A damaged snapshot or an
      # unreachable database stops a shard server from starting.
      - alert: MuseServerDown
        expr: up{job=~"muse(/.+)?"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      # Gateways serve different releases. The one left behind logs why it cannot load the release.
      # Mend that, or run `muse rollback`.
      - alert: MuseGatewaysDisagree
        expr: count by (job) (group by (job, release) (muse_release)) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Gateways serve {{ $value }} different releases
