# A cluster on one machine, with monitoring. See docs/deployment.md.
# It has neither TLS nor tokens, so it publishes its ports on loopback only:
# the gateway on 50051 for gRPC and on 8080 for HTTP and the page, Prometheus on 9090 (with no
# Alertmanager), and Grafana on 3000 (user admin).
#
# MUSE_RELEASES is mounted at /releases, and user 10001 must be able to read it. MUSE_MODEL and
# MUSE_SHARDS name the first release's folders in it. After that, use
# `muse rollout /releases/MODEL /releases/SHARDS`. `up --scale shards-1=3` adds a replica.
name: muse

x-server: &server
  image: muse-serving:0.1.0
  environment:
    MUSE_DATABASE: postgresql://muse@postgres:5432/muse
    PGPASSWORD: &database-password ${POSTGRES_PASSWORD:?choose a password for the catalogue}
  volumes:
    - ${MUSE_RELEASES:?give the absolute path of a folder with a model and its shards}:/releases:ro
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 20s
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from urllib.request import urlopen; urlopen("http://127.0.0.1:9464/ready")
    interval: 5s
    start_period: 10m

x-shard-server: &shard-server
  <<: *server
  pull_policy: never # The gateway builds it.
  deploy: { replicas: 2 }
  depends_on:
    postgres: { condition: service_healthy }

services:
  gateway:
    <<: *server
    build: { context: ../../.., dockerfile: server/deploy/Dockerfile, target: serving }
    command:
      - gateway
      - /releases/${MUSE_MODEL:-model}
      # A service's name stands for all of its replicas.
      - --shard-server=shards-1:50061
      - --shard-server=shards-2:50061
      - --host=0.0.0.0
      - --port=50051
      - --http-port=8080
      - --allow-host=gateway # As other containers call it.
      - --insecure
      - --metrics-host=0.0.0.0
      - --metrics-port=9464
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8080:8080"]
    depends_on:
      shards-1: { condition: service_healthy }
      shards-2: { condition: service_healthy }

  shards-1:
    <<: *shard-server
    command:
      - shard-server
      - /releases/${MUSE_MODEL:-model}
      - /releases/${MUSE_SHARDS:-shards}
      - --share=1/2
      - --host=0.0.0.0
      - --port=50061
      - --insecure
      - --drain-seconds=2
      - --metrics-host=0.0.0.0
      - --metrics-port=9464

  shards-2:
    <<: *shard-server
    command:
      - shard-server
      - /releases/${MUSE_MODEL:-model}
      - /releases/${MUSE_SHARDS:-shards}
      - --share=2/2
      - --host=0.0.0.0
      - --port=50061
      - --insecure
      - --drain-seconds=2
      - --metrics-host=0.0.0.0
      - --metrics-port=9464

  postgres:
    image: postgres:15-bookworm
    environment:
      POSTGRES_USER: muse
      POSTGRES_DB: muse
      POSTGRES_PASSWORD: *database-password
    volumes: ["catalogue:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      # Over TCP: while the image sets up a new database, it answers on its socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=muse]
      interval: 2s
      start_period: 1m

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - metrics:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the Grafana user admin}
      # By default, each of these calls out.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/muse.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/muse.yaml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/muse.json:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  catalogue:
  metrics:
