metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tpucache-socket,tpucache-package
    tpucache.dev/injected: c.ml
  labels:
    tpucache.dev/cache: c
    tpucache.dev/worker-of: UID
  name: p
spec:
  containers:
  - env:
    - name: PYTHONPATH
      value: /var/run/tpucache/python:/app
    - name: TPUCACHE_JOB
      value: own
    - name: TPUCACHE_ADDR
      value: unix:///var/run/tpucache/socket/tpucache.sock,c-stable.ml.svc:7700
    - name: TPUCACHE_CA_FILE
      value: /var/run/tpucache/secret/ca.crt
    - name: TPUCACHE_TOKEN_FILE
      value: /var/run/tpucache/secret/token
    name: train
    volumeMounts:
    - mountPath: /var/run/tpucache/secret
      name: tpucache-secret
      readOnly: true
    - mountPath: /var/run/tpucache/socket
      name: tpucache-socket
      readOnly: true
    - mountPath: /var/run/tpucache/python
      name: tpucache-package
      readOnly: true
  dnsPolicy: ClusterFirstWithHostNet
  hostNetwork: true
  initContainers:
  - command:
    - /usr/local/bin/tpucache-operator
    - copy-package
    - /opt/tpucache/python
    - /var/run/tpucache/python
    image: tpucache:1
    imagePullPolicy: IfNotPresent
    name: tpucache-package
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
      runAsGroup: 65532
      runAsNonRoot: true
      runAsUser: 65532
      seccompProfile:
        type: RuntimeDefault
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /var/run/tpucache/python
      name: tpucache-package
  - env:
    - name: TPUCACHE_ADDR
      value: unix:///var/run/tpucache/socket/tpucache.sock,c-stable.ml.svc:7700
    - name: TPUCACHE_CA_FILE
      value: /var/run/tpucache/secret/ca.crt
    - name: TPUCACHE_TOKEN_FILE
      value: /var/run/tpucache/secret/token
    - name: TPUCACHE_JOB
      value: p
    - name: PYTHONPATH
      value: /var/run/tpucache/python
    name: warm-up
    volumeMounts:
    - mountPath: /var/run/tpucache/secret
      name: tpucache-secret
      readOnly: true
    - mountPath: /var/run/tpucache/socket
      name: tpucache-socket
      readOnly: true
    - mountPath: /var/run/tpucache/python
      name: tpucache-package
      readOnly: true
  volumes:
  - name: tpucache-secret
    secret:
      optional: true
      secretName: tpucache.ml.c
  - hostPath:
      path: /var/lib/tpucache/ml.c/socket
      type: DirectoryOrCreate
    name: tpucache-socket
  - emptyDir: {}
    name: tpucache-package
