apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tpucache.metadata" . | nindent 2 }}
  annotations:
    # The peer protocol of this version's nodes. The running operator reads it to refuse a downgrade.
    tpucache.dev/protocol: "3"
spec:
  replicas: {{ .Values.operator.replicas }}
  selector:
    matchLabels: {{- include "tpucache.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tpucache.selector" . | nindent 8 }}
      {{- with .Values.operator.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "tpucache.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tpucache.selector" . | nindent 14 }}
      containers:
        - name: operator
          command: [tpucache-operator, run]
          {{- include "tpucache.container" . | nindent 10 }}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
---
# A pod that is made while no replica answers starts without the cache.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "tpucache.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tpucache.selector" . | nindent 6 }}
