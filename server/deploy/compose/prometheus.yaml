global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: muse
    dns_sd_configs:
      - names: [gateway, shards-1, shards-2]
        type: A
        port: 9464
