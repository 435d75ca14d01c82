{{/* `--set` makes a label of 1 an integer, which the API server would refuse. */}}
{{- define "tpucache.monitoring.metadata" -}}
{{- $labels := include "tpucache.labels" .root | fromYaml }}
{{- range $key, $value := .labels }}
{{- $_ := set $labels $key (toString $value) }}
{{- end -}}
name: {{ .name }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- toYaml $labels | nindent 2 }}
{{- end }}

{{- with (.Values.monitoring).podMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "tpucache.monitoring.metadata" (dict "root" $ "name" "tpucache-nodes" "labels" .labels) | nindent 2 }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels:
      app.kubernetes.io/name: tpucache
      app.kubernetes.io/managed-by: tpucache-operator
  podMetricsEndpoints:
    - port: http
      {{- with .interval }}
      interval: {{ . }}
      {{- end }}
      relabelings:
        - {targetLabel: job, replacement: tpucache}
        - {targetLabel: cache, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_instance]}
        - {targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "tpucache.monitoring.metadata" (dict "root" $ "name" "tpucache-operator" "labels" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "tpucache.selector" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      {{- with .interval }}
      interval: {{ . }}
      {{- end }}
{{- end }}
{{- end }}

{{- with (.Values.monitoring).alerts }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "tpucache.monitoring.metadata" (dict "root" $ "name" "tpucache" "labels" .labels) | nindent 2 }}
spec: {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}

{{- with (.Values.monitoring).dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tpucache.monitoring.metadata" (dict "root" $ "name" "tpucache-dashboard" "labels" .labels) | nindent 2 }}
data:
  tpucache.json: | {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
