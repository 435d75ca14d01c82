# Refuses an operator whose nodes a cache would refuse. It is an object of its own because Helm goes on
# reverting a release's other objects after a refusal, but then deletes none.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: tpucache-operator
  labels: {{- include "tpucache.labels" . | nindent 4 }}
webhooks:
  - name: downgrade.tpucache.dev
    clientConfig:
      service: {name: tpucache-operator, namespace: {{ .Release.Namespace | quote }}, path: /validate}
    rules:
      - {operations: [UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    matchConditions:
      - {name: is-the-operator, expression: "request.name == 'tpucache-operator'"}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 10
