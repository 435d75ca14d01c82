# One image holds the operator, the nodes and the Python package. No public registry has it:
# build it with `make image`, push it, and name it here.
image:
  repository: tpucache
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. They must exist in the release's namespace and in each cache's.
  pullSecrets: []

# The cache that comes with the release, in the release's namespace.
cache:
  create: true
  # What pods give as the value of their label tpucache.dev/cache.
  name: cache
  # The spec of a TpuCompilationCache: see `kubectl explain tcc.spec`. Empty means a node on every
  # GKE TPU host, three stable nodes, and workers in the release's namespace alone.
  spec: {}

operator:
  # All replicas answer the webhook, and one of them leads.
  replicas: 2
  # Limits the operator, its webhook and its rights to these namespaces and the release's. They must
  # exist. Empty means the whole cluster.
  namespaces: []
  # Namespaces besides the release's whose caches may enter other namespaces' pods through allPods.
  trustedNamespaces: []
  # A level, or a list such as tpucache_operator=debug,kube=info.
  log: info
  # text or json. The nodes have their own, in cache.spec.logFormat.
  logFormat: text
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}
  podAnnotations: {}
  # These four also place the Jobs that make and delete the cache.
  nodeSelector: {}
  affinity: {}
  tolerations: []
  priorityClassName: ""

# Each takes the labels by which your Prometheus or Grafana finds such objects.
monitoring:
  # Scrapes the operator and the nodes of every cache. It needs the Prometheus Operator.
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  # files/alerts.yaml as a PrometheusRule. It needs the Prometheus Operator.
  alerts:
    enabled: false
    labels: {}
  # files/dashboard.json in a ConfigMap, for Grafana's sidecar to load.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
