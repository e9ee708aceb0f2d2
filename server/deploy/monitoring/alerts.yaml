# Each job named muse or muse/... is one cluster. The comment above an alert says what to do about it.
# The thresholds are starting points. After changing one, change its case in the .test.yaml files too.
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

      # The serving model was trained over 30 days ago. Read the last output of `muse retrain`, whose
      # exit code says whether a gate failed or there was too little new data.
      - alert: MuseModelStale
        expr: max by (job) (muse_model_age_seconds) > 30 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The model was trained {{ $value | humanizeDuration }} ago

      # Clicks for each answer are under 70% of what they were in the same 3 hours a week ago, when
      # there were at least 100. Compare the releases in `muse status`, and after a rollout, try
      # `muse rollback`. If there are none, check that the site sends them with their `request_id`.
      - alert: MuseClickRateFell
        expr: |
          (sum by (job) (increase(muse_events_total{kind="clicks"}[3h])) / sum by (job) (increase(muse_answers_total[3h])))
          / (sum by (job) (increase(muse_events_total{kind="clicks"}[3h] offset 1w)) / sum by (job) (increase(muse_answers_total[3h] offset 1w)))
          < 0.7
          and sum by (job) (increase(muse_events_total{kind="clicks"}[3h] offset 1w)) >= 100
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The click rate is {{ $value | humanizePercentage }} of last week's

      # Applications for each answer are under 70% of what they were on the same day a week ago, when
      # there were at least 100. Do as for the click rate. A public holiday can also cause it.
      - alert: MuseApplicationRateFell
        expr: |
          (sum by (job) (increase(muse_events_total{kind="applications"}[1d])) / sum by (job) (increase(muse_answers_total[1d])))
          / (sum by (job) (increase(muse_events_total{kind="applications"}[1d] offset 1w)) / sum by (job) (increase(muse_answers_total[1d] offset 1w)))
          < 0.7
          and sum by (job) (increase(muse_events_total{kind="applications"}[1d] offset 1w)) >= 100
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The application rate is {{ $value | humanizePercentage }} of last week's

      # Over 10% of answers have no match, of at least 100 in half an hour. Check that the feeds
      # still sync, since ads close and lapse, and whether a caller has changed its filters.
      - alert: MuseAnswersEmpty
        expr: |
          sum by (job) (increase(muse_empty_answers_total[30m])) / sum by (job) (increase(muse_answers_total[30m])) > 0.1
          and sum by (job) (increase(muse_answers_total[30m])) >= 100
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of answers are empty"

      # The model does not know over 40% of the words or codes in requests, of at least 1,000 in an
      # hour. Check whether a caller has changed its language or its codes. If that is meant, retrain.
      - alert: MuseUnknownTermsInRequests
        expr: |
          sum by (job, kind) (increase(muse_unknown_request_terms_total[1h])) / sum by (job, kind) (increase(muse_request_terms_total[1h])) > 0.4
          and sum by (job, kind) (increase(muse_request_terms_total[1h])) >= 1000
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The model does not know {{ $value | humanizePercentage }} of the {{ $labels.kind }} in requests

      # The model does not know over 40% of the words or codes in the latest ads. Check whether a feed
      # has changed its language or its codes. If that is meant, retrain.
      - alert: MuseUnknownTermsInAds
        expr: max by (job, kind) (muse_unknown_ad_terms_ratio) > 0.4
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The model does not know {{ $value | humanizePercentage }} of the {{ $labels.kind }} in ads
