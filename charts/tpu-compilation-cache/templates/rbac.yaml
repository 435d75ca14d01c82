{{- define "tpucache.rulesInNamespaces" -}}
# What a cache is made of, and the Secrets in its workers' namespaces.
- apiGroups: [""]
  resources: [configmaps, secrets, services]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [daemonsets, statefulsets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, list, watch, create, patch, delete]
# It replaces nodes one at a time, runs pods that clean the hosts of a deleted cache, and tries
# workers' pods in a dry run.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, create, delete]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims, resourceclaimtemplates]
  verbs: [get]
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata: {{- include "tpucache.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tpucache-operator
  labels: {{- include "tpucache.labels" . | nindent 4 }}
rules:
  # The chart's Jobs create and delete the release's cache.
  - apiGroups: [tpucache.dev]
    resources: [tpucompilationcaches]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [tpucache.dev]
    resources: [tpucompilationcaches/status]
    verbs: [patch]
  - apiGroups: [tpucache.dev]
    resources: [tpucompilationcaches/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [tpucache-operator]
    verbs: [get, patch]
  {{- if not .Values.operator.namespaces }}
  {{- include "tpucache.rulesInNamespaces" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tpucache-operator
  labels: {{- include "tpucache.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tpucache-operator}
subjects:
  - {kind: ServiceAccount, name: tpucache-operator, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "tpucache.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "tpucache.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tpucache-operator}
subjects:
  - {kind: ServiceAccount, name: tpucache-operator, namespace: {{ .Release.Namespace | quote }}}
{{- range include "tpucache.scope" . | default "[]" | fromJsonArray }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tpucache-caches
  namespace: {{ quote . }}
  labels: {{- include "tpucache.labels" $ | nindent 4 }}
rules: {{- include "tpucache.rulesInNamespaces" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tpucache-caches
  namespace: {{ quote . }}
  labels: {{- include "tpucache.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tpucache-caches}
subjects:
  - {kind: ServiceAccount, name: tpucache-operator, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
