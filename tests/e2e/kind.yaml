# From the repository's root: kind create cluster --name tpucache --config tests/e2e/kind.yaml
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
  - role: worker
    extraMounts: &shared
      - {hostPath: .tools/cluster/shared, containerPath: /opt/shared}
  - &slice-1
    role: worker
    extraMounts: *shared
    labels:
      cloud.google.com/gke-nodepool: slice-1
      cloud.google.com/gke-tpu-accelerator: tpu-v5-lite-podslice
      cloud.google.com/gke-tpu-topology: 2x4
  - *slice-1
  - role: worker
    extraMounts: *shared
    labels:
      cloud.google.com/gke-nodepool: slice-2
      cloud.google.com/gke-tpu-accelerator: tpu-v5-lite-podslice
      cloud.google.com/gke-tpu-topology: 2x4
