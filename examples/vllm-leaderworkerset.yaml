# vLLM on v5e slices of two hosts, as a LeaderWorkerSet. The first replica compiles each bucket, and
# later ones load it. Both templates need the label, and the job is named after the set.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: vllm
  annotations:
    leaderworkerset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 2
    restartPolicy: RecreateGroupOnPodRestart
    leaderTemplate:
      metadata: &metadata
        labels:
          tpucache.dev/cache: cache
      spec:
        nodeSelector: &slice
          cloud.google.com/gke-tpu-accelerator: tpu-v5-lite-podslice
          cloud.google.com/gke-tpu-topology: 2x4
        containers:
          - name: vllm
            # Your image with vLLM for TPUs. It needs the tpucache package, unless the cache injects it.
            image: &image registry.example.com/vllm-tpu
            command:
              - sh
              - -c
              - >-
                ray start --head --port=6379 &&
                exec vllm serve /models/llama --tensor-parallel-size=8 --distributed-executor-backend=ray
            env: &env
              - {name: TPU_MULTIHOST_BACKEND, value: ray}
            ports:
              - containerPort: 8000
            resources: &chips
              limits: {google.com/tpu: 4}
    workerTemplate:
      metadata: *metadata
      spec:
        nodeSelector: *slice
        containers:
          - name: vllm
            image: *image
            command: [ray, start, --address=$(LWS_LEADER_ADDRESS):6379, --block]
            env: *env
            resources: *chips
