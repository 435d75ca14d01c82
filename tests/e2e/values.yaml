# The release that the tests install. All but who may use its cache is left to the defaults.
cache:
  spec:
    workers:
      - namespaceSelector: {matchLabels: {team: training}}
        injectPackage: true
      - namespaceSelector: {matchLabels: {team: audit}}
        access: Read
      - namespaceSelector: {matchLabels: {team: platform}}
        allPods: true
