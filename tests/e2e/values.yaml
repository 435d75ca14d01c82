# The release that the tests install. Nearly all is left to the defaults.
cache:
  spec:
    # The hosts share a disk that may well have less than a fifth free.
    hosts: {keepFree: 64Mi}
    workers:
      - namespaceSelector: {matchLabels: {team: training}}
        injectPackage: true
      - namespaceSelector: {matchLabels: {team: audit}}
        access: Read
      - namespaceSelector: {matchLabels: {team: platform}}
        allPods: true
      - namespaceSelector: {matchLabels: {team: ci}}
        team: ci
        share: 1Gi
      - namespaceSelector: {matchLabels: {team: own}}
        teamPerNamespace: true
        reads: [ci]
