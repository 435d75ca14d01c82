# A JAX job on a v5e slice of two hosts. One host compiles the step and the other waits for it.
# Apply it again, or lose the slice, and both load it. The label is all that tpucache needs.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {job-name: train}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    metadata:
      labels:
        tpucache.dev/cache: cache
    spec:
      subdomain: train
      restartPolicy: Never
      hostNetwork: true
      nodeSelector:
        cloud.google.com/gke-tpu-accelerator: tpu-v5-lite-podslice
        cloud.google.com/gke-tpu-topology: 2x4
      tolerations:
        - {key: google.com/tpu, operator: Exists}
      containers:
        - name: train
          # Your image with jax[tpu]. It needs the tpucache package, unless the cache injects it.
          image: registry.example.com/jax-tpu
          resources:
            limits: {google.com/tpu: 4}
          env:
            - {name: TPUCACHE_VERBOSE, value: "1"}
            # JAX stores only what took a second to compile, and this model is a toy.
            - {name: JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS, value: "0"}
          command:
            - python
            - -c
            - |
              import os

              import jax
              import jax.numpy as jnp
              import numpy as np
              from jax.sharding import Mesh, NamedSharding, PartitionSpec

              jax.distributed.initialize("train-0.train:8476", 2, int(os.environ["JOB_COMPLETION_INDEX"]))
              rows = NamedSharding(Mesh(jax.devices(), "data"), PartitionSpec("data"))
              batch = jax.make_array_from_process_local_data(rows, np.ones((64, 128), np.float32))

              @jax.jit
              def train_step(weights, batch):
                  loss, slope = jax.value_and_grad(lambda w: jnp.mean(jnp.tanh(batch @ w) ** 2))(weights)
                  return weights - 0.1 * slope, loss

              weights, loss = train_step(np.eye(128, dtype=np.float32), batch)
              print(f"loss {float(loss):.4f}")
