# Generated from operator/src/resource by `REGENERATE=1 cargo test --test operator`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: tpucompilationcaches.tpucache.dev
spec:
  group: tpucache.dev
  names:
    kind: TpuCompilationCache
    plural: tpucompilationcaches
    shortNames:
    - tcc
    singular: tpucompilationcache
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.readyNodes
      name: Nodes
      type: integer
    - jsonPath: .status.desiredNodes
      name: Desired
      type: integer
    - jsonPath: .status.leader
      name: Leader
      type: string
    - jsonPath: .status.entries
      name: Entries
      type: integer
    - jsonPath: .status.bytes
      name: Bytes
      priority: 1
      type: integer
    - jsonPath: .status.hitRate
      name: Hit Rate
      type: string
    - jsonPath: .status.epoch
      name: Epoch
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A compilation cache for XLA, with a node on each TPU host.
        properties:
          spec:
            default: {}
            description: What the cache should be. Every field is optional.
            properties:
              hosts:
                default:
                  capacity: 20Gi
                  defaultTolerations: true
                  failureDomainLabel: cloud.google.com/gke-nodepool
                  keepFree: 20%
                  storage: HostPath
                description: |-
                  The nodes beside the workers: one on each matching host. With no `nodeSelector` and no
                  required node affinity, that is every GKE TPU host.
                properties:
                  affinity:
                    description: As in a pod.
                    nullable: true
                    properties:
                      nodeAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                preference:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - preference
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            properties:
                              nodeSelectorTerms:
                                items:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                type: array
                            required:
                            - nodeSelectorTerms
                            type: object
                        type: object
                      podAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                      podAntiAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                    type: object
                  capacity:
                    default: 20Gi
                    description: The space for programs on each host, such as `20Gi` or `500MB`.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size above zero, such as 20Gi or 500MB
                      rule: 'type(self) == int ? self > 0 : self.matches(''^[0-9]{1,15}([.][0-9]+)? ?(?i:[kmgt]i?)?[bB]?$'') && self.matches(''[1-9]'')'
                  defaultTolerations:
                    default: true
                    description: |-
                      Besides their `tolerations`, the nodes tolerate `google.com/tpu` and every `NoSchedule` taint.
                      With `false` they have only those that you give, as Autopilot may require.
                    type: boolean
                  failureDomainLabel:
                    default: cloud.google.com/gke-nodepool
                    description: Hosts with the same value of this label vanish together, so a second copy goes elsewhere.
                    maxLength: 317
                    minLength: 1
                    type: string
                  keepFree:
                    default: 20%
                    description: |-
                      How much of a host's disk its node leaves free, as a size or a percentage. The kubelet evicts
                      pods at 10 or 15%. It also holds for stable nodes without a volume of their own.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size such as 10Gi, or a percentage such as 20%
                      rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]{1,2}([.][0-9]+)?%|[0-9]{1,15}([.][0-9]+)? ?(?i:[kmgt]i?)?[bB]?)$'')'
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: As in a pod.
                    type: object
                  priorityClassName:
                    description: As in a pod.
                    nullable: true
                    type: string
                  resources:
                    description: As in a container. By default a node requests 100m of CPU and 128Mi of memory.
                    nullable: true
                    properties:
                      claims:
                        items:
                          properties:
                            name:
                              type: string
                            request:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          pattern: ^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        additionalProperties:
                          pattern: ^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: 'must not ask for google.com/tpu: the worker needs all of its host''s chips'
                      rule: '!(has(self.limits) && ''google.com/tpu'' in self.limits) && !(has(self.requests) && ''google.com/tpu'' in self.requests)'
                  storage:
                    default: HostPath
                    description: |-
                      `HostPath` keeps programs through a restart, and gives workers a Unix socket. Use
                      `EmptyDir` where hostPath volumes are forbidden, as on Autopilot.
                    enum:
                    - HostPath
                    - EmptyDir
                    type: string
                  tolerations:
                    description: As in a pod.
                    items:
                      properties:
                        effect:
                          enum:
                          - ''
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          type: string
                        operator:
                          enum:
                          - ''
                          - Equal
                          - Exists
                          - Gt
                          - Lt
                          type: string
                        tolerationSeconds:
                          format: int64
                          type: integer
                        value:
                          type: string
                      type: object
                    type: array
                type: object
              logFormat:
                default: text
                description: With `json`, each line that a node logs is a JSON object.
                enum:
                - text
                - json
                type: string
              objectStore:
                description: A bucket behind the cache, in which entries outlive every node.
                nullable: true
                properties:
                  secretRef:
                    description: |-
                      A Secret whose keys become the nodes' environment, such as `GOOGLE_SERVICE_ACCOUNT_KEY`, or
                      `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY` and `AWS_ENDPOINT`. A change is rolled out.
                    nullable: true
                    properties:
                      name:
                        description: Its name, in the cache's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  serviceAccountName:
                    description: |-
                      The service account that the nodes run as, for workload identity. Its Kubernetes token is
                      not mounted.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  url:
                    description: '`gs://BUCKET/PREFIX` or `s3://BUCKET/PREFIX`.'
                    maxLength: 1024
                    type: string
                    x-kubernetes-validations:
                    - message: must be gs://BUCKET/PREFIX or s3://BUCKET/PREFIX
                      rule: self.matches('^(gs|s3)://[a-z0-9][a-z0-9._-]*(/.*)?$')
                required:
                - url
                type: object
              paused:
                default: false
                description: |-
                  While you investigate: the operator replaces no node and begins no new epoch. The nodes serve
                  on, and tokens and certificates are still renewed.
                type: boolean
              stableNodes:
                default:
                  replicas: 3
                description: |-
                  Nodes on ordinary machines. They keep the votes and the second copies while slices come
                  and go. They prefer separate machines, unless they are given a `podAntiAffinity`.
                properties:
                  affinity:
                    description: As in a pod.
                    nullable: true
                    properties:
                      nodeAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                preference:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - preference
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            properties:
                              nodeSelectorTerms:
                                items:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                type: array
                            required:
                            - nodeSelectorTerms
                            type: object
                        type: object
                      podAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                      podAntiAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                    type: object
                  capacity:
                    description: |-
                      The space for programs on each. By default four fifths of the claim, or else the hosts'
                      capacity.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size above zero, such as 20Gi or 500MB
                      rule: 'type(self) == int ? self > 0 : self.matches(''^[0-9]{1,15}([.][0-9]+)? ?(?i:[kmgt]i?)?[bB]?$'') && self.matches(''[1-9]'')'
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: As in a pod.
                    type: object
                  priorityClassName:
                    description: As in a pod.
                    nullable: true
                    type: string
                  replicas:
                    default: 3
                    description: How many there are. With `0`, the hosts vote, and programs last only while a host does.
                    format: int32
                    maximum: 99.0
                    minimum: 0.0
                    type: integer
                  resources:
                    description: As in a container. By default a node requests 100m of CPU and 128Mi of memory.
                    nullable: true
                    properties:
                      claims:
                        items:
                          properties:
                            name:
                              type: string
                            request:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          pattern: ^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        additionalProperties:
                          pattern: ^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: 'must not ask for google.com/tpu: the worker needs all of its host''s chips'
                      rule: '!(has(self.limits) && ''google.com/tpu'' in self.limits) && !(has(self.requests) && ''google.com/tpu'' in self.requests)'
                  tolerations:
                    description: As in a pod.
                    items:
                      properties:
                        effect:
                          enum:
                          - ''
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          type: string
                        operator:
                          enum:
                          - ''
                          - Equal
                          - Exists
                          - Gt
                          - Lt
                          type: string
                        tolerationSeconds:
                          format: int64
                          type: integer
                        value:
                          type: string
                      type: object
                    type: array
                  volumeClaimTemplate:
                    description: |-
                      Gives each a volume, which is deleted with it. Without this, they use the hosts' kind of
                      storage. It cannot be changed later.
                    nullable: true
                    properties:
                      spec:
                        description: As in a PersistentVolumeClaim. `accessModes` is `ReadWriteOnce` by default.
                        properties:
                          accessModes:
                            items:
                              type: string
                            type: array
                          dataSource:
                            properties:
                              apiGroup:
                                type: string
                              kind:
                                type: string
                              name:
                                type: string
                            required:
                            - kind
                            - name
                            type: object
                          dataSourceRef:
                            properties:
                              apiGroup:
                                type: string
                              kind:
                                type: string
                              name:
                                type: string
                              namespace:
                                type: string
                            required:
                            - kind
                            - name
                            type: object
                          resources:
                            properties:
                              limits:
                                additionalProperties:
                                  pattern: ^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                  x-kubernetes-int-or-string: true
                                type: object
                              requests:
                                additionalProperties:
                                  pattern: ^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                                  x-kubernetes-int-or-string: true
                                type: object
                            type: object
                          selector:
                            properties:
                              matchExpressions:
                                items:
                                  properties:
                                    key:
                                      type: string
                                    operator:
                                      type: string
                                    values:
                                      items:
                                        type: string
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                              matchLabels:
                                additionalProperties:
                                  type: string
                                type: object
                            type: object
                          storageClassName:
                            type: string
                          volumeAttributesClassName:
                            type: string
                          volumeMode:
                            type: string
                          volumeName:
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: needs resources.requests.storage
                          rule: has(self.resources) && has(self.resources.requests) && 'storage' in self.resources.requests
                    required:
                    - spec
                    type: object
                    x-kubernetes-validations:
                    - message: 'cannot be changed: make a new cache'
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - message: 'volumeClaimTemplate cannot be added or removed: make a new cache'
                  rule: has(self.volumeClaimTemplate) == has(oldSelf.volumeClaimTemplate)
              tensorflowPort:
                default: false
                description: |-
                  Serves TensorFlow's lookups on port 7703. That port has neither TLS nor tokens: only the
                  NetworkPolicy keeps it to the workers' namespaces.
                type: boolean
              timeToLive:
                default: 30d
                description: An unpinned entry that goes unused for this long is forgotten. `0` keeps entries for ever.
                maxLength: 32
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a time such as 30d or 12h, or 0 for never
                  rule: 'type(self) == int ? self >= 0 : self.matches(''^([0-9]{1,9}|([0-9]{1,6} ?(s|m|min|h|d|w|y|(second|minute|hour|day|week|month|year)s?) ?)+)$'')'
              workers:
                default:
                - access: Write
                  allPods: false
                  injectPackage: false
                  teamPerNamespace: false
                description: |-
                  Who may use the cache. The default lets the cache's own namespace write, and a list replaces
                  it. A namespace that several rules match gets the most that any of them gives.
                items:
                  properties:
                    access:
                      default: Write
                      description: |-
                        What their token allows. Whoever can write can run code in every worker that reads. A change,
                        or taking a namespace out, holds within two minutes.
                      enum:
                      - Read
                      - Write
                      type: string
                    allPods:
                      default: false
                      description: |-
                        Gives the cache to every pod there that asks for TPUs, with no label. Beyond the cache's own
                        namespace, that takes a cache in the operator's namespace or in a trusted one.
                      type: boolean
                    injectPackage:
                      default: false
                      description: |-
                        Copies the Python package into the workers' pods. That hides a `PYTHONPATH` that is set by
                        the image, though not one in the pod's `env`.
                      type: boolean
                    namespaceSelector:
                      description: A label selector for the namespaces. Without it, the cache's own namespace; `{}` is all.
                      nullable: true
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values, and the other operators take none
                              rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    reads:
                      description: The teams whose entries they get where their own has none. That trusts those with their code.
                      items:
                        maxLength: 128
                        type: string
                      maxItems: 8
                      type: array
                    share:
                      description: The team's part of all nodes' capacity, once the cache is full. By default, an equal one.
                      maxLength: 32
                      nullable: true
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a size above zero, such as 20Gi or 500MB
                        rule: 'type(self) == int ? self > 0 : self.matches(''^[0-9]{1,15}([.][0-9]+)? ?(?i:[kmgt]i?)?[bB]?$'') && self.matches(''[1-9]'')'
                    team:
                      description: |-
                        Their team, whose entries, jobs and groups no other sees. Without it, they are of `default`.
                        Of several rules for one namespace, the first that gives a team decides.
                      maxLength: 63
                      nullable: true
                      pattern: ^[A-Za-z0-9][-_A-Za-z0-9]*$
                      type: string
                    teamPerNamespace:
                      default: false
                      description: |-
                        Makes each namespace a team of its own name. Where that is `default` or some rule's `team`,
                        the team is `namespace.NAME`.
                      type: boolean
                  type: object
                  x-kubernetes-validations:
                  - message: give team or teamPerNamespace, not both
                    rule: '!(has(self.team) && self.teamPerNamespace)'
                maxItems: 64
                type: array
            type: object
          status:
            description: What the cache is. Without a leader, the figures are the last that were known.
            nullable: true
            properties:
              bytes:
                description: The size of all programs in the catalog, each counted once.
                format: int64
                nullable: true
                type: integer
              commitsUpgradeAt:
                description: |-
                  During an upgrade's trial: when the cluster will commit to the newer protocol, to within a
                  minute. Until then, the upgrade can be rolled back.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: '`Ready`, `Quorum` and `Degraded`.'
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              desiredNodes:
                description: Stable nodes, and matching hosts that are up.
                format: int64
                nullable: true
                type: integer
              entries:
                description: Entries in the catalog.
                format: int64
                nullable: true
                type: integer
              epoch:
                description: The present life of the cluster's log. Each recovery raises the number before the dash.
                nullable: true
                type: string
              hitRate:
                description: The share of lookups that hit, since the present nodes started, such as `87%`.
                nullable: true
                type: string
              leader:
                description: The node that leads. A node is named after its host, or its pod if it is a stable one.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this describes.
                format: int64
                nullable: true
                type: integer
              otherMachines:
                description: Machines besides the matching hosts that hold data, which a deletion cleans too.
                items:
                  type: string
                nullable: true
                type: array
              protocol:
                description: The peer protocol that the cluster has committed to. It refuses nodes of an older one.
                format: int64
                nullable: true
                type: integer
              readyNodes:
                description: Nodes that serve workers.
                format: int64
                nullable: true
                type: integer
              voters:
                description: The nodes that vote.
                items:
                  type: string
                nullable: true
                type: array
            type: object
        required:
        - spec
        title: TpuCompilationCache
        type: object
        x-kubernetes-validations:
        - message: metadata.name must start with a letter, and have at most 40 letters, digits and dashes
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
