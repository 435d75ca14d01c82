apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: tpucache-operator
    app.kubernetes.io/name: tpucache
    tpucache.dev/uid: UID
  name: c-hosts
  namespace: ml
  ownerReferences:
  - apiVersion: tpucache.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TpuCompilationCache
    name: c
    uid: UID
spec:
  revisionHistoryLimit: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: host
      tpucache.dev/uid: UID
  template:
    metadata:
      labels:
        app.kubernetes.io/component: host
        app.kubernetes.io/instance: c
        app.kubernetes.io/managed-by: tpucache-operator
        app.kubernetes.io/name: tpucache
        tpucache.dev/uid: UID
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: cloud.google.com/gke-tpu-accelerator
                operator: Exists
      automountServiceAccountToken: false
      containers:
      - command:
        - /usr/local/bin/tpucache-operator
        - start-node
        env:
        - name: POD
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        - name: POD_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        - name: HOST
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: spec.nodeName
        - name: TPUCACHE_NAME
          value: $(HOST)
        - name: TPUCACHE_CLUSTER_ID
          value: UID
        - name: TPUCACHE_JOIN
          value: c-peers.ml.svc:7701,c-stable.ml.svc:7701
        - name: TPUCACHE_STABLE
          value: 'false'
        - name: TPUCACHE_DATA_DIR
          value: /data/UID/host
        - name: TPUCACHE_CAPACITY
          value: '21474836480'
        - name: TPUCACHE_TIME_TO_LIVE
          value: 30d
        - name: TPUCACHE_SOCKET
          value: /var/run/tpucache/socket/tpucache.sock
        - name: TPUCACHE_TLS_DIR
          value: /var/run/tpucache/secret
        - name: TPUCACHE_TOKEN_FILE
          value: /var/run/tpucache/secret/tokens
        - name: TPUCACHE_READ_TOKEN_FILE
          value: /var/run/tpucache/secret/read-tokens
        - name: TPUCACHE_TEAMS_FILE
          value: /var/run/tpucache/secret/teams.yaml
        - name: TMPDIR
          value: /data/UID/host
        - name: TPUCACHE_ADDR
          value: unix:///var/run/tpucache/socket/tpucache.sock
        - name: TPUCACHE_KEEP_FREE
          value: 20%
        image: tpucache:1
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            sleep:
              seconds: 3
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: node
        ports:
        - containerPort: 7700
          name: workers
        - containerPort: 7701
          name: peers
        - containerPort: 7702
          name: http
        readinessProbe:
          failureThreshold: 5
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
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
        startupProbe:
          failureThreshold: 600
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 1
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /data
          name: data
        - mountPath: /var/run/tpucache/socket
          name: socket
        - mountPath: /var/run/tpucache/secret
          name: secret
          readOnly: true
        - mountPath: /var/run/tpucache/domains
          name: domains
          readOnly: true
      enableServiceLinks: false
      initContainers:
      - command:
        - /usr/local/bin/tpucache-operator
        - prepare-host
        - /data
        - UID
        - host
        env:
        - name: POD
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        image: tpucache:1
        imagePullPolicy: IfNotPresent
        name: prepare-host
        resources:
          limits:
            cpu: '1'
            memory: 128Mi
          requests:
            cpu: 10m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            add:
            - CHOWN
            - DAC_OVERRIDE
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 65532
          runAsNonRoot: false
          runAsUser: 0
          seccompProfile:
            type: RuntimeDefault
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /data
          name: data
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      terminationGracePeriodSeconds: 15
      tolerations:
      - key: google.com/tpu
        operator: Exists
      - effect: NoSchedule
        operator: Exists
      volumes:
      - hostPath:
          path: /var/lib/tpucache/ml.c
          type: DirectoryOrCreate
        name: data
      - hostPath:
          path: /var/lib/tpucache/ml.c/socket
          type: DirectoryOrCreate
        name: socket
      - name: secret
        secret:
          defaultMode: 288
          secretName: c-nodes
      - configMap:
          name: c-domains
          optional: true
        name: domains
  updateStrategy:
    type: OnDelete
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: tpucache-operator
    app.kubernetes.io/name: tpucache
    tpucache.dev/uid: UID
  name: c-stable
  namespace: ml
  ownerReferences:
  - apiVersion: tpucache.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TpuCompilationCache
    name: c
    uid: UID
spec:
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Delete
    whenScaled: Delete
  podManagementPolicy: Parallel
  replicas: 3
  revisionHistoryLimit: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: stable
      tpucache.dev/uid: UID
  serviceName: c-peers
  template:
    metadata:
      labels:
        app.kubernetes.io/component: stable
        app.kubernetes.io/instance: c
        app.kubernetes.io/managed-by: tpucache-operator
        app.kubernetes.io/name: tpucache
        tpucache.dev/uid: UID
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: stable
                  tpucache.dev/uid: UID
              topologyKey: kubernetes.io/hostname
            weight: 100
      automountServiceAccountToken: false
      containers:
      - command:
        - /usr/local/bin/tpucache-operator
        - start-node
        env:
        - name: POD
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        - name: POD_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        - name: HOST
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: spec.nodeName
        - name: TPUCACHE_NAME
          value: $(POD)
        - name: TPUCACHE_CLUSTER_ID
          value: UID
        - name: TPUCACHE_JOIN
          value: c-peers.ml.svc:7701,c-stable.ml.svc:7701
        - name: TPUCACHE_STABLE
          value: 'true'
        - name: TPUCACHE_DATA_DIR
          value: /data/UID/$(POD)
        - name: TPUCACHE_CAPACITY
          value: '21474836480'
        - name: TPUCACHE_TIME_TO_LIVE
          value: 30d
        - name: TPUCACHE_SOCKET
          value: /var/run/tpucache/socket/tpucache.sock
        - name: TPUCACHE_TLS_DIR
          value: /var/run/tpucache/secret
        - name: TPUCACHE_TOKEN_FILE
          value: /var/run/tpucache/secret/tokens
        - name: TPUCACHE_READ_TOKEN_FILE
          value: /var/run/tpucache/secret/read-tokens
        - name: TPUCACHE_TEAMS_FILE
          value: /var/run/tpucache/secret/teams.yaml
        - name: TMPDIR
          value: /data/UID/$(POD)
        - name: TPUCACHE_ADDR
          value: unix:///var/run/tpucache/socket/tpucache.sock
        - name: TPUCACHE_KEEP_FREE
          value: 20%
        image: tpucache:1
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            sleep:
              seconds: 3
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: node
        ports:
        - containerPort: 7700
          name: workers
        - containerPort: 7701
          name: peers
        - containerPort: 7702
          name: http
        readinessProbe:
          failureThreshold: 5
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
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
        startupProbe:
          failureThreshold: 600
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 1
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /data
          name: data
        - mountPath: /var/run/tpucache/socket
          name: socket
        - mountPath: /var/run/tpucache/secret
          name: secret
          readOnly: true
      enableServiceLinks: false
      initContainers:
      - command:
        - /usr/local/bin/tpucache-operator
        - prepare-host
        - /data
        - UID
        - $(POD)
        env:
        - name: POD
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        image: tpucache:1
        imagePullPolicy: IfNotPresent
        name: prepare-host
        resources:
          limits:
            cpu: '1'
            memory: 128Mi
          requests:
            cpu: 10m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            add:
            - CHOWN
            - DAC_OVERRIDE
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 65532
          runAsNonRoot: false
          runAsUser: 0
          seccompProfile:
            type: RuntimeDefault
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /data
          name: data
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      terminationGracePeriodSeconds: 15
      volumes:
      - hostPath:
          path: /var/lib/tpucache/ml.c
          type: DirectoryOrCreate
        name: data
      - emptyDir: {}
        name: socket
      - name: secret
        secret:
          defaultMode: 288
          secretName: c-nodes
  updateStrategy:
    type: OnDelete
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: tpucache-operator
    app.kubernetes.io/name: tpucache
    tpucache.dev/uid: UID
  name: c-local
  namespace: ml
  ownerReferences:
  - apiVersion: tpucache.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TpuCompilationCache
    name: c
    uid: UID
spec:
  internalTrafficPolicy: Local
  ports:
  - name: workers
    port: 7700
    protocol: TCP
    targetPort: workers
  selector:
    app.kubernetes.io/component: host
    tpucache.dev/uid: UID
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: tpucache-operator
    app.kubernetes.io/name: tpucache
    tpucache.dev/uid: UID
  name: c-stable
  namespace: ml
  ownerReferences:
  - apiVersion: tpucache.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TpuCompilationCache
    name: c
    uid: UID
spec:
  ports:
  - name: workers
    port: 7700
    protocol: TCP
    targetPort: workers
  - name: peers
    port: 7701
    protocol: TCP
    targetPort: peers
  selector:
    app.kubernetes.io/component: stable
    tpucache.dev/uid: UID
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: tpucache-operator
    app.kubernetes.io/name: tpucache
    tpucache.dev/uid: UID
  name: c-nodes
  namespace: ml
  ownerReferences:
  - apiVersion: tpucache.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TpuCompilationCache
    name: c
    uid: UID
spec:
  ingress:
  - from:
    - podSelector:
        matchLabels:
          tpucache.dev/uid: UID
    ports:
    - port: 7701
      protocol: TCP
  - ports:
    - port: 7700
      protocol: TCP
    - port: 7702
      protocol: TCP
  podSelector:
    matchLabels:
      tpucache.dev/uid: UID
  policyTypes:
  - Ingress
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: tpucache-operator
    app.kubernetes.io/name: tpucache
    tpucache.dev/uid: UID
  name: c-peers
  namespace: ml
  ownerReferences:
  - apiVersion: tpucache.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TpuCompilationCache
    name: c
    uid: UID
spec:
  clusterIP: None
  ports:
  - name: peers
    port: 7701
    protocol: TCP
    targetPort: peers
  - name: http
    port: 7702
    protocol: TCP
    targetPort: http
  publishNotReadyAddresses: true
  selector:
    tpucache.dev/uid: UID
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: tpucache-operator
    app.kubernetes.io/name: tpucache
    tpucache.dev/uid: UID
  name: c-stable
  namespace: ml
  ownerReferences:
  - apiVersion: tpucache.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TpuCompilationCache
    name: c
    uid: UID
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: stable
      tpucache.dev/uid: UID
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: tpucache-operator
    app.kubernetes.io/name: tpucache
    tpucache.dev/uid: UID
  name: c-domains
  namespace: ml
  ownerReferences:
  - apiVersion: tpucache.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TpuCompilationCache
    name: c
    uid: UID
data:
  domains.json: '{"a1":"a","b1":"b"}'
---
apiVersion: v1
kind: Secret
metadata:
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: tpucache-operator
    app.kubernetes.io/name: tpucache
    tpucache.dev/uid: UID
  name: c-authority
  namespace: ml
  ownerReferences:
  - apiVersion: tpucache.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TpuCompilationCache
    name: c
    uid: UID
data:
  ca.crt: Y2E=
  ca.key: Y2Ega2V5
  read-token: cmVhZA==
  replace-at: MjAzMC0wMS0wMVQwMDowMDowMFo=
  token: d3JpdGUKb2xk
  tokens.json: eyJtZW1iZXJzIjp7fSwibmFtZXNwYWNlcyI6eyJ3ZWIiOlsiUmVhZCIsIndlYidzIl19LCJvd24iOnsiUmVhZCI6InJlYWQiLCJXcml0ZSI6IndyaXRlXG5vbGQifSwic2hhcmVkIjpudWxsLCJzcGFyZXMiOnsiUmVhZCI6W10sIldyaXRlIjpbInNwYXJlIl19fQ==
---
apiVersion: v1
kind: Secret
metadata:
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: tpucache-operator
    app.kubernetes.io/name: tpucache
    tpucache.dev/uid: UID
  name: c-nodes
  namespace: ml
  ownerReferences:
  - apiVersion: tpucache.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: TpuCompilationCache
    name: c
    uid: UID
data:
  ca.crt: Y2E=
  read-token: cmVhZA==
  read-tokens: cmVhZAp3ZWIncw==
  teams.yaml: ewogICJhZG1pbnMiOiB7CiAgICAicmVhZFRva2VucyI6IFsKICAgICAgInJlYWQiCiAgICBdLAogICAgInRva2VucyI6IFsKICAgICAgIndyaXRlIiwKICAgICAgIm9sZCIKICAgIF0KICB9LAogICJ0ZWFtcyI6IHt9Cn0=
  tls.crt: Y2VydGlmaWNhdGU=
  tls.key: a2V5
  token: d3JpdGUKb2xk
  tokens: d3JpdGUKb2xkCnNwYXJl
  tokens.json: eyJtZW1iZXJzIjp7fSwibmFtZXNwYWNlcyI6eyJ3ZWIiOlsiUmVhZCIsIndlYidzIl19LCJvd24iOnsiUmVhZCI6InJlYWQiLCJXcml0ZSI6IndyaXRlXG5vbGQifSwic2hhcmVkIjpudWxsLCJzcGFyZXMiOnsiUmVhZCI6W10sIldyaXRlIjpbInNwYXJlIl19fQ==
---
apiVersion: v1
kind: Pod
metadata:
  labels:
    app.kubernetes.io/component: cleaner
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: tpucache-operator
    app.kubernetes.io/name: tpucache
    tpucache.dev/uid: UID
  name: c-cleaner-ca6cfa0ae414
  namespace: ml
spec:
  automountServiceAccountToken: false
  containers:
  - command:
    - /usr/local/bin/tpucache-operator
    - clean-host
    - /data/ml.c
    image: tpucache:1
    imagePullPolicy: IfNotPresent
    name: clean
    resources:
      limits:
        cpu: '1'
        memory: 128Mi
      requests:
        cpu: 10m
        memory: 32Mi
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        add:
        - DAC_OVERRIDE
        drop:
        - ALL
      readOnlyRootFilesystem: true
      runAsGroup: 65532
      runAsNonRoot: false
      runAsUser: 0
      seccompProfile:
        type: RuntimeDefault
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /data
      name: data
  enableServiceLinks: false
  nodeName: a1
  restartPolicy: OnFailure
  tolerations:
  - operator: Exists
  volumes:
  - hostPath:
      path: /var/lib/tpucache
      type: DirectoryOrCreate
    name: data
