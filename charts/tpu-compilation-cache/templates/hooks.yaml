{{- define "tpucache.job" -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: tpucache-{{ .command }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "tpucache.labels" .root | nindent 4 }}
  annotations:
    helm.sh/hook: {{ .when }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels: {{- include "tpucache.labels" .root | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "tpucache.pod" .root | nindent 6 }}
      containers:
        - name: {{ .command }}
          command: {{ concat (list "tpucache-operator" .command) (.flags | default list) | toJson }}
          {{- include "tpucache.container" .root | nindent 10 }}
{{- end }}

{{- if .Release.IsUpgrade }}
# The image may be older than the chart. Before anything changes, it checks that every cache would
# accept its nodes.
{{ include "tpucache.job" (dict "root" . "command" "check-image" "when" "pre-upgrade") }}
---
{{- end }}
{{- $flags := list }}
{{- if .Values.cache.create }}
{{- $flags = list "--cache" .Values.cache.name }}
{{- $metadata := dict "name" .Values.cache.name "namespace" .Release.Namespace }}
{{- $cache := dict "apiVersion" "tpucache.dev/v1alpha1" "kind" "TpuCompilationCache" "metadata" $metadata "spec" (.Values.cache.spec | default dict) }}
# Helm cannot install a resource together with its CRD, so a Job applies the cache.
{{ include "tpucache.job" (dict "root" . "command" "apply-cache" "when" "post-install,post-upgrade,post-rollback") }}
            - name: TPUCACHE_MANIFEST
              value: {{ toJson $cache | quote }}
---
{{- end }}
# Deletes the release's cache while there is an operator to clean its hosts, and lets go of the others.
{{ include "tpucache.job" (dict "root" . "command" "uninstall" "flags" $flags "when" "pre-delete") }}
