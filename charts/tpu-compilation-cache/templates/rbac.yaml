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
  # It replaces nodes one at a time, and runs pods that clean the hosts of a deleted cache.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [tpucache-operator]
    verbs: [get, patch]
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
