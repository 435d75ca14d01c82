{{- define "tpucache.webhook" -}}
clientConfig:
  service: {name: tpucache-operator, namespace: {{ .Release.Namespace | quote }}, path: /mutate}
rules:
  - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Ignore
timeoutSeconds: 5
reinvocationPolicy: IfNeeded
{{- end }}

{{/* Whether the pod, and its namespace, must have the label. Without "namespace", either will do. */}}
{{- define "tpucache.webhookSelectors" -}}
objectSelector:
  matchExpressions:
    - {key: app.kubernetes.io/name, operator: NotIn, values: [tpucache, tpucache-operator]}
    - {key: tpucache.dev/cache, operator: {{ .pod }}}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, kube-node-lease]}
    {{- with .scope }}
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ . }}}
    {{- end }}
    {{- with .namespace }}
    - {key: tpucache.dev/cache, operator: {{ . }}}
    {{- end }}
{{- end -}}

apiVersion: v1
kind: Service
metadata: {{- include "tpucache.metadata" . | nindent 2 }}
spec:
  selector: {{- include "tpucache.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}
---
# The operator makes its own certificate, and fills in each caBundle.
# A pod matches at most one of these, and most pods match none.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: tpucache-operator
  labels: {{- include "tpucache.labels" . | nindent 4 }}
webhooks:
  - name: labelled-pods.tpucache.dev
    {{- include "tpucache.webhook" . | nindent 4 }}
    {{- include "tpucache.webhookSelectors" (dict "scope" (include "tpucache.scope" .) "pod" "Exists") | nindent 4 }}
  - name: labelled-namespaces.tpucache.dev
    {{- include "tpucache.webhook" . | nindent 4 }}
    {{- include "tpucache.webhookSelectors" (dict "scope" (include "tpucache.scope" .) "pod" "DoesNotExist" "namespace" "Exists") | nindent 4 }}
  - name: tpu-pods.tpucache.dev
    {{- include "tpucache.webhook" . | nindent 4 }}
    {{- include "tpucache.webhookSelectors" (dict "scope" (include "tpucache.scope" .) "pod" "DoesNotExist" "namespace" "DoesNotExist") | nindent 4 }}
    matchConditions:
      - name: asks-for-tpus
        expression: >-
          has(object.spec.resourceClaims) || object.spec.containers.exists(c,
          has(c.resources) && has(c.resources.limits) && 'google.com/tpu' in c.resources.limits)
