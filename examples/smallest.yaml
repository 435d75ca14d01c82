# A node on every GKE TPU host and three stable nodes, for the pods of this namespace.
apiVersion: tpucache.dev/v1alpha1
kind: TpuCompilationCache
metadata:
  name: cache
spec: {}
