{{/* What the operator's Deployment and its Jobs share. A cluster has one operator, so its name is fixed. */}}

{{- define "tpucache.labels" -}}
app.kubernetes.io/name: tpucache-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "tpucache.metadata" -}}
name: tpucache-operator
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "tpucache.labels" . | nindent 2 }}
{{- end }}

{{- define "tpucache.selector" -}}
app.kubernetes.io/name: tpucache-operator
app.kubernetes.io/component: controller
{{- end }}

{{/* `--set` makes a tag of digits an integer, and a values file makes it a float. */}}
{{- define "tpucache.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{ .Values.image.repository }}:{{ kindIs "string" $tag | ternary $tag (int64 $tag) }}
{{- end }}

{{/* The namespaces that the operator is limited to, as JSON. It is empty if there is no limit. */}}
{{- define "tpucache.scope" -}}
{{- with .Values.operator.namespaces }}{{ append . $.Release.Namespace | uniq | toJson }}{{ end }}
{{- end }}

{{- define "tpucache.pod" -}}
serviceAccountName: tpucache-operator
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field, $value := pick .Values.operator "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
{{- with $value }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* It ends in the list of variables, so that a caller can add to it. */}}
{{- define "tpucache.container" -}}
image: {{ include "tpucache.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- with .Values.operator.resources }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
env:
  - name: TPUCACHE_IMAGE
    value: {{ include "tpucache.image" . | quote }}
  - name: TPUCACHE_IMAGE_PULL_POLICY
    value: {{ .Values.image.pullPolicy }}
  {{- with .Values.image.pullSecrets }}
  - name: TPUCACHE_IMAGE_PULL_SECRETS
    value: {{ join "," . | quote }}
  {{- end }}
  - name: TPUCACHE_OPERATOR_NAMESPACE
    valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
  {{- with .Values.operator.namespaces }}
  - name: TPUCACHE_NAMESPACES
    value: {{ join "," . | quote }}
  {{- end }}
  {{- with .Values.operator.trustedNamespaces }}
  - name: TPUCACHE_TRUSTED_NAMESPACES
    value: {{ join "," . | quote }}
  {{- end }}
  - name: TPUCACHE_LOG
    value: {{ .Values.operator.log | quote }}
  {{- with .Values.operator.logFormat }}
  - name: TPUCACHE_LOG_FORMAT
    value: {{ . }}
  {{- end }}
{{- end }}
