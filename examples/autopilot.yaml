# For GKE Autopilot, and for any namespace that enforces the restricted Pod Security Standard.
# It uses no hostPath, so workers reach their host's node through a Service.
apiVersion: tpucache.dev/v1alpha1
kind: TpuCompilationCache
metadata:
  name: cache
spec:
  hosts:
    storage: EmptyDir
    # Autopilot gives most pods at most 10 GiB of ephemeral storage. The difference is for
    # programs on their way in, and for the catalog.
    capacity: 8Gi
    resources: &resources
      requests: {cpu: 100m, memory: 512Mi, ephemeral-storage: 10Gi}
  stableNodes:
    resources: *resources
  workers:
    - namespaceSelector: {matchLabels: {team: research}}
      injectPackage: true
    - namespaceSelector: {matchLabels: {team: evaluation}}
      injectPackage: true
      access: Read
