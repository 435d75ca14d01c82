# A server with a replica on each single-host v5e slice. The first replicas split the warm-up
# between them, and every later one loads it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
spec:
  replicas: 2
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels:
        app: serve
        tpucache.dev/cache: cache
    spec:
      nodeSelector:
        cloud.google.com/gke-tpu-accelerator: tpu-v5-lite-podslice
        cloud.google.com/gke-tpu-topology: 2x2
      tolerations:
        - {key: google.com/tpu, operator: Exists}
      terminationGracePeriodSeconds: 1
      containers:
        - name: serve
          # Your image with jax[tpu]. It needs the tpucache package, unless the cache injects it.
          image: registry.example.com/jax-tpu
          resources:
            limits: {google.com/tpu: 4}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
          env:
            - {name: TPUCACHE_VERBOSE, value: "1"}
            # JAX stores only what took a second to compile, and this model is a toy.
            - {name: JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS, value: "0"}
          command:
            - python
            - -c
            - |
              from wsgiref.simple_server import make_server

              import jax
              import numpy as np
              import tpucache.jax

              @jax.jit
              def score(tokens):
                  return jax.nn.softmax(tokens @ tokens.T).trace()

              buckets = {str(length): np.ones((length, 64), np.float32) for length in (16, 32, 64, 128)}
              programs = dict(zip(buckets, tpucache.jax.compile_all([score.lower(b) for b in buckets.values()])))

              def answer(request, respond):
                  """GET /32 runs the program for 32 tokens."""
                  length = request["PATH_INFO"].strip("/")
                  if length not in programs:
                      respond("404 Not Found", [])
                      return []
                  respond("200 OK", [("Content-Type", "text/plain")])
                  return [f"{float(programs[length](buckets[length])):.2f}\n".encode()]

              make_server("", 8000, answer).serve_forever()
