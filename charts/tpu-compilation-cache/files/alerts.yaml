# Alert rules for Prometheus. None is critical, since jobs compile and go on without the cache.
# The labels `namespace` and `cache` tell caches apart, and may be absent where there is only one.
groups:
  - name: tpucache
    rules:
      - alert: TpucacheDown
        expr: max by (namespace, cache) (up{job="tpucache"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No node of the cache answers.
          description: Every job compiles for itself. Look at the nodes' logs.

      - alert: TpucacheNoLeader
        expr: max by (namespace, cache) (tpucache_has_leader) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The cache has no quorum.
          description: Nodes serve only what they hold. Bring the voters back, or run `tpucache recover`.

      - alert: TpucacheNodeCutOff
        expr: tpucache_has_leader == 0 and on (namespace, cache) tpucache_is_leader == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A node cannot follow the leader.
          description: It serves only what it holds. Run `tpucache doctor` on it.

      - alert: TpucacheVoterDown
        expr: max by (namespace, cache) (tpucache_cluster_nodes{role="voter", state="down"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A voter is down, and no node has taken its vote.
          description: The next loss may cost the quorum. Bring it back, or add a node.

      - alert: TpucachePluginInactive
        expr: sum by (namespace, cache) (tpucache_inactive_workers) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Workers run without the cache.
          description: The status page names them, and says why their plugin is inactive.

      - alert: TpucacheStaleProgram
        expr: sum by (namespace, cache) (increase(tpucache_stale_traces_total[6h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A job that skips tracing may have run the wrong program.
          description: An audit has revoked its code version. The status page names the job and the function.

      - alert: TpucacheMostLookupsMiss
        expr: >-
          sum by (namespace, cache) (increase(tpucache_misses_total[6h])) > 100
          > 4 * sum by (namespace, cache) (increase(tpucache_hits_total[6h]))
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Over four in five lookups have missed for six hours.
          description: The status page and `tpucache why --job NAME` say what changes from run to run.

      - alert: TpucacheRendezvousStuck
        expr: max by (namespace, cache) (tpucache_cluster_longest_rendezvous_seconds) > 600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A group has waited for a member for ten minutes.
          description: The status page and `tpucache status` name the missing ranks.

      - alert: TpucacheObjectStoreFailing
        expr: max by (namespace, cache) (tpucache_cluster_object_store_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The object store cannot be read or written.
          description: New entries would not outlive the cluster. `tpucache status` has the error.

      - alert: TpucacheDiskFull
        expr: >-
          tpucache_disk_free_bytes < 2^30
          < tpucache_store_capacity_bytes - tpucache_store_used_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A node's disk is nearly full, short of the node's capacity.
          description: It keeps fewer programs than planned. Free the disk, or lower the capacity.

      - alert: TpucacheCatalogFull
        expr: max by (namespace, cache) (tpucache_catalog_used_bytes / tpucache_catalog_limit_bytes) > 0.9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The catalog is near its limit.
          description: At the limit, unpinned entries are forgotten before their time to live is over.

      - alert: TpucacheOperatorFailing
        expr: >-
          sum(rate(tpucache_operator_reconcile_errors_total[10m]))
          > 0.5 * sum(rate(tpucache_operator_reconciles_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most of the operator's reconciles fail.
          description: "`kubectl describe tcc` and the operator's log say why."
