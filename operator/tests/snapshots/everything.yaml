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
      annotations:
        tpucache.dev/object-store-secret: digest
      labels:
        app.kubernetes.io/component: host
        app.kubernetes.io/instance: c
        app.kubernetes.io/managed-by: tpucache-operator
        app.kubernetes.io/name: tpucache
        tpucache.dev/uid: UID
    spec:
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
          value: '1073741824'
        - name: TPUCACHE_TIME_TO_LIVE
          value: '0'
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
        - name: TPUCACHE_OBJECT_STORE
          value: s3://b/$$(HOST)
        - name: TENSORFLOW_PORT
          value: 'true'
        - name: TPUCACHE_LOG_FORMAT
          value: json
        envFrom:
        - secretRef:
            name: keys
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
        - containerPort: 7703
          name: tensorflow
        readinessProbe:
          failureThreshold: 5
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          limits:
            cpu: '2'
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
      imagePullSecrets:
      - name: registry
      nodeSelector:
        pool: tpu
      priorityClassName: high
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      serviceAccountName: sa
      terminationGracePeriodSeconds: 15
      tolerations:
      - key: spot
        operator: Exists
      - key: google.com/tpu
        operator: Exists
      - effect: NoSchedule
        operator: Exists
      volumes:
      - emptyDir: {}
        name: data
      - emptyDir: {}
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
  replicas: 5
  revisionHistoryLimit: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: stable
      tpucache.dev/uid: UID
  serviceName: c-peers
  template:
    metadata:
      annotations:
        tpucache.dev/object-store-secret: digest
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
          value: '8589934592'
        - name: TPUCACHE_TIME_TO_LIVE
          value: '0'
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
        - name: TPUCACHE_OBJECT_STORE
          value: s3://b/$$(HOST)
        - name: TENSORFLOW_PORT
          value: 'true'
        - name: TPUCACHE_LOG_FORMAT
          value: json
        envFrom:
        - secretRef:
            name: keys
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
        - containerPort: 7703
          name: tensorflow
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
      imagePullSecrets:
      - name: registry
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      serviceAccountName: sa
      terminationGracePeriodSeconds: 15
      volumes:
      - emptyDir: {}
        name: socket
      - name: secret
        secret:
          defaultMode: 288
          secretName: c-nodes
  updateStrategy:
    type: OnDelete
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: data
    spec:
      accessModes:
      - ReadWriteOnce
      resources:
        requests:
          storage: 10Gi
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
  - name: tensorflow
    port: 7703
    protocol: TCP
    targetPort: tensorflow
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
  - name: tensorflow
    port: 7703
    protocol: TCP
    targetPort: tensorflow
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
  - from:
    - podSelector: {}
    - namespaceSelector:
        matchLabels:
          team: research
    ports:
    - port: 7703
      protocol: TCP
  podSelector:
    matchLabels:
      tpucache.dev/uid: UID
  policyTypes:
  - Ingress
