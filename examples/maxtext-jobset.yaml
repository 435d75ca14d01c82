# MaxText on a v5e slice of four hosts, as a JobSet. A restart after a preemption compiles nothing.
# The label is all that tpucache needs, and the job is named after the JobSet.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: maxtext
  annotations:
    alpha.jobset.sigs.k8s.io/exclusive-topology: cloud.google.com/gke-nodepool
spec:
  failurePolicy: {maxRestarts: 100}
  replicatedJobs:
    - name: slice
      replicas: 1
      template:
        spec:
          parallelism: 4
          completions: 4
          backoffLimit: 0
          template:
            metadata:
              labels:
                tpucache.dev/cache: cache
            spec:
              restartPolicy: Never
              hostNetwork: true
              dnsPolicy: ClusterFirstWithHostNet
              nodeSelector:
                cloud.google.com/gke-tpu-accelerator: tpu-v5-lite-podslice
                cloud.google.com/gke-tpu-topology: 4x4
              containers:
                - name: train
                  # Your image with MaxText. It needs the tpucache package, unless the cache injects it.
                  image: registry.example.com/maxtext
                  command: [python, -m, maxtext.trainers.pre_train.train]
                  args:
                    - src/maxtext/configs/base.yml
                    - run_name=first
                    - base_output_directory=gs://my-bucket/maxtext
                    - dataset_type=synthetic
                  resources:
                    limits: {google.com/tpu: 4}
