# promtool test rules alerts.weekly.test.yaml
# The alerts that look back a week. Evaluating so many days by the minute would be slow.
rule_files: [alerts.yaml]
evaluation_interval: 30m

tests:
  - name: the rates halve on the eighth day, beside traffic that halves and a site too small to tell
    interval: 1h
    input_series:
      - { series: 'muse_answers_total{job="muse"}', values: 0+1000x220 }
      - { series: 'muse_events_total{job="muse", kind="clicks"}', values: 0+200x192 38500+100x27 }
      - { series: 'muse_events_total{job="muse", kind="applications"}', values: 0+20x192 3850+10x27 }
      - { series: 'muse_answers_total{job="muse/a/less"}', values: 0+1000x192 192500+500x27 }
      - { series: 'muse_events_total{job="muse/a/less", kind="clicks"}', values: 0+200x192 38500+100x27 }
      - { series: 'muse_events_total{job="muse/a/less", kind="applications"}', values: 0+20x192 3850+10x27 }
      - { series: 'muse_answers_total{job="muse/a/small"}', values: 0+10x220 }
      - { series: 'muse_events_total{job="muse/a/small", kind="clicks"}', values: 0+2x192 384x27 }
      - { series: 'muse_events_total{job="muse/a/small", kind="applications"}', values: 0+2x192 384x27 }
    alert_rule_test:
      - { alertname: MuseClickRateFell, eval_time: 192h }
      - alertname: MuseClickRateFell
        eval_time: 197h
        exp_alerts:
          - exp_labels: { severity: warning, job: muse }
            exp_annotations: { summary: "The click rate is 50% of last week's" }
      - { alertname: MuseApplicationRateFell, eval_time: 197h }
      - alertname: MuseApplicationRateFell
        eval_time: 218h
        exp_alerts:
          - exp_labels: { severity: warning, job: muse }
            exp_annotations: { summary: "The application rate is 50% of last week's" }
