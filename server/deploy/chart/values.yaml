image:
  repository: muse-serving
  tag: "" # Default: the chart's appVersion.
  pullSecrets: [] # As in [{name: registry}].

releases:
  # A volume of models and shards. Every pod mounts it, read-only, at /releases, so pods on every
  # node must be able to mount it, and user 10001 to read it.
  claim: muse-releases
  # Folders on it. They start an empty catalogue; after that, `muse rollout` says what is served.
  model: first/model
  shards: first/shards

# The names of Secrets that you create. Tokens are read again when they change, but a new certificate
# or database URL needs `kubectl rollout restart`.
#
# One certificate serves every link, so it must allow both server and client authentication. It must
# name RELEASE-shards, RELEASE-gateway and any other name that callers use, such as localhost through
# `kubectl port-forward`. Shard servers accept any certificate from ca.crt, so use an authority of
# this cluster's own. Port 9464, for metrics and probes, and Triton's 8002 are plain HTTP and open to
# the cluster.
secrets:
  database: muse-database # url: a postgresql:// URL.
  tls: muse-tls # tls.crt, tls.key and ca.crt, for the gateways and for mutual TLS behind them.
  tokens: muse-tokens # tokens.toml. It may be "" if there is a clientCa.
  clientCa: "" # ca.crt. With it, callers must show a certificate from that authority.

# Use neither TLS nor tokens, as behind a service mesh that does both.
insecure: false

# After SIGTERM, a server goes on answering for this long while its callers move away.
drainSeconds: 10

gateway:
  # Headless lets a gRPC client balance over every gateway. Or ClusterIP, or LoadBalancer.
  service: Headless
  # JSON over HTTP and the page, on port 8080, with the TLS and the tokens of gRPC.
  http:
    enabled: false
    origins: [] # Sites whose pages may call it, as in [https://jobs.example.org].
    hosts: [] # With `insecure`: the names that callers use, besides the Service's own.
  # With max above min, an autoscaler keeps CPU use near cpuPercent of the request.
  replicas: { min: 2, max: 8, cpuPercent: 60 }
  # A server answers on one core.
  resources:
    requests: { cpu: "1", memory: 1Gi }
  extraArgs: [] # For an A/B test, as in [--experiment=/releases/trial.toml].
  nodeSelector: {}
  tolerations: []

# What every group of shard servers has, unless it says otherwise.
shardServers:
  replicas: { min: 2, max: 8, cpuPercent: 60 }
  resources:
    requests: { cpu: "1", memory: 2Gi }
  extraArgs: []
  nodeSelector: {}
  tolerations: []
  # Run the networks on NVIDIA's Triton, beside the shard server in its pod. It takes calls on the
  # pod's loopback, and a rollout does not restart it. Gateways stay on the CPU.
  triton:
    enabled: false
    image: nvcr.io/nvidia/tritonserver:24.10-py3 # Triton 2.51, the version that the tests run.
    resources:
      requests: { cpu: "1", memory: 4Gi }
      limits: { nvidia.com/gpu: 1 }
    # Above 0, the autoscaler also keeps the calls in a pod's Triton queues near this, as in 0.5. That
    # needs an adapter that gives Kubernetes the pods' nv_inference_pending_request_count, summed.
    queuedCalls: 0
    extraArgs: [] # Recent images use shared memory only with --allow-client-shm=true.

# One Deployment each. Together they must hold every shard, _anywhere and _default included.
#   name:    part of the Deployment's name
#   regions: the regions or single shards to hold; default: all
#   share:   one of several even shares of those, as in 2/3
# and any key of shardServers. For example:
#   - { name: capital, regions: [region-01], replicas: { min: 3, max: 12 } }
#   - { name: rest, regions: [region-02, region-03, _anywhere] }
# A region that releases.shards lacks stops its group from starting. So to give a group a new region,
# first upgrade with its name and with `releases` set to the new folders, then roll those out.
groups:
  - name: all

# A CronJob of `muse retrain`, which must be able to write to the volume of releases. A run that
# changes nothing because of too little data, or because another is running, counts as a success.
retrain:
  schedule: "" # As in "17 3 * * *". With none, there is no CronJob.
  repository: muse-training # The image, with the tag of the others.
  token: muse-retrain # A Secret whose `token` has the `admin` scope, if there are tokens.
  clientCertificate: "" # A Secret with tls.crt and tls.key, if there is a clientCa.
  resources:
    requests: { cpu: "2", memory: 6Gi }
  extraArgs: [] # As in [--keep=5, --max-gap=wage=0.02].
  nodeSelector: {}
  tolerations: []

monitoring:
  logLevel: info # `info` logs every call; or warning, or error.
  otlpEndpoint: "" # Where to send traces, as in http://collector:4317.
  traceShare: 0.01 # Of the calls that come with no trace of their own.
  # These need the Prometheus Operator. Without it, scrape each pod's ports `metrics` and
  # `triton-metrics`.
  podMonitor: false
  rules: "" # --set-file monitoring.rules=server/deploy/monitoring/alerts.yaml
  labels: {} # By which your Prometheus selects those two.
