apiVersion: v2
name: tpu-compilation-cache
description: A compilation cache for XLA that spans a cluster, and the operator that runs it
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [tpu, jax, xla, cache]
