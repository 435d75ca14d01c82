# For `promtool test rules`. Each alert has a cache named `bad`, for which it must fire, and one
# that comes close, for which it must not.
rule_files: [../../charts/tpu-compilation-cache/files/alerts.yaml]

tests:
  - name: down only when no node answers
    interval: 1m
    input_series:
      - {series: 'up{job="tpucache", cache="bad", pod="a"}', values: 0x10}
      - {series: 'up{job="tpucache", cache="good", pod="a"}', values: 0x10}
      - {series: 'up{job="tpucache", cache="good", pod="b"}', values: 1x10}
      - {series: 'up{job="another"}', values: 0x10}
    promql_expr_test:
      - &firing
        expr: count by (alertname, cache) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="TpucacheDown", cache="bad"}', value: 1}]

  - name: a lost quorum is one alert, and an election is none
    interval: 1m
    input_series:
      - {series: 'tpucache_has_leader{cache="bad", pod="a"}', values: 0x20}
      - {series: 'tpucache_has_leader{cache="bad", pod="b"}', values: 0x20}
      - {series: 'tpucache_is_leader{cache="bad", pod="b"}', values: 0x20}
      - {series: 'tpucache_has_leader{cache="good", pod="a"}', values: 1x18 0 0}
    promql_expr_test:
      - <<: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TpucacheNoLeader", cache="bad"}', value: 1}]

  - name: one node without the leader is cut off
    interval: 1m
    input_series:
      - {series: 'tpucache_has_leader{cache="bad", pod="a"}', values: 0x10}
      - {series: 'tpucache_has_leader{cache="bad", pod="b"}', values: 1x10}
      - {series: 'tpucache_is_leader{cache="bad", pod="b"}', values: 1x10}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="TpucacheNodeCutOff", cache="bad"}', value: 1}]

  - name: a preempted slice of mirrors is no alert
    interval: 1m
    input_series:
      - {series: 'tpucache_cluster_nodes{cache="bad", role="voter", state="down"}', values: 1x10}
      - {series: 'tpucache_cluster_nodes{cache="good", role="voter", state="down"}', values: 0x10}
      - {series: 'tpucache_cluster_nodes{cache="good", role="mirror", state="down"}', values: 64x10}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="TpucacheVoterDown", cache="bad"}', value: 1}]

  - name: inactive workers on many hosts are one alert
    interval: 1m
    input_series:
      - {series: 'tpucache_inactive_workers{cache="bad", pod="a"}', values: 1x10}
      - {series: 'tpucache_inactive_workers{cache="bad", pod="b"}', values: 4x10}
      - {series: 'tpucache_inactive_workers{cache="good", pod="a"}', values: 0x10}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="TpucachePluginInactive", cache="bad"}', value: 1}]

  - name: one stale trace is an alert at once
    interval: 1m
    input_series:
      - {series: 'tpucache_stale_traces_total{cache="bad"}', values: 0x4 1x5}
      - {series: 'tpucache_stale_traces_total{cache="good"}', values: 0x10}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="TpucacheStaleProgram", cache="bad"}', value: 1}]

  - name: misses count only when they are many, and most
    interval: 1m
    input_series:
      - {series: 'tpucache_misses_total{cache="bad"}', values: 0+10x60}
      - {series: 'tpucache_hits_total{cache="bad"}', values: 0+2x60}
      - {series: 'tpucache_misses_total{cache="busy"}', values: 0+10x60}
      - {series: 'tpucache_hits_total{cache="busy"}', values: 0+3x60}
      - {series: 'tpucache_misses_total{cache="quiet"}', values: 0+1x60}
      - {series: 'tpucache_hits_total{cache="quiet"}', values: 0x60}
    promql_expr_test:
      - <<: *firing
        eval_time: 60m
        exp_samples: [{labels: '{alertname="TpucacheMostLookupsMiss", cache="bad"}', value: 1}]

  - name: a rendezvous is stuck after ten minutes
    interval: 1m
    input_series:
      - {series: 'tpucache_cluster_longest_rendezvous_seconds{cache="bad"}', values: 120+60x10}
      - {series: 'tpucache_cluster_longest_rendezvous_seconds{cache="good"}', values: 0+60x10}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="TpucacheRendezvousStuck", cache="bad"}', value: 1}]

  - name: a short outage of the object store is no alert
    interval: 1m
    input_series:
      - {series: 'tpucache_cluster_object_store_failing{cache="bad"}', values: 1x15}
      - {series: 'tpucache_cluster_object_store_failing{cache="good"}', values: 0x5 1x9}
    promql_expr_test:
      - <<: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TpucacheObjectStoreFailing", cache="bad"}', value: 1}]

  - name: a disk that the store fills as planned is no alert
    interval: 1m
    input_series:
      - {series: 'tpucache_disk_free_bytes{cache="bad"}', values: 5e8x15}
      - {series: 'tpucache_store_capacity_bytes{cache="bad"}', values: 2e10x15}
      - {series: 'tpucache_store_used_bytes{cache="bad"}', values: 1e9x15}
      - {series: 'tpucache_disk_free_bytes{cache="good"}', values: 5e8x15}
      - {series: 'tpucache_store_capacity_bytes{cache="good"}', values: 2e10x15}
      - {series: 'tpucache_store_used_bytes{cache="good"}', values: 2e10x15}
    promql_expr_test:
      - <<: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TpucacheDiskFull", cache="bad"}', value: 1}]

  - name: the catalog is near its limit above nine tenths
    interval: 1m
    input_series:
      - {series: 'tpucache_catalog_used_bytes{cache="bad"}', values: 95x15}
      - {series: 'tpucache_catalog_limit_bytes{cache="bad"}', values: 100x15}
      - {series: 'tpucache_catalog_used_bytes{cache="good"}', values: 85x15}
      - {series: 'tpucache_catalog_limit_bytes{cache="good"}', values: 100x15}
    promql_expr_test:
      - <<: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TpucacheCatalogFull", cache="bad"}', value: 1}]

  - name: the operator fails when most reconciles do
    interval: 1m
    input_series:
      - {series: tpucache_operator_reconciles_total, values: 0+4x60}
      - {series: tpucache_operator_reconcile_errors_total, values: 0+1x30 34+4x29}
    promql_expr_test:
      - {<<: *firing, eval_time: 30m, exp_samples: []}
      - <<: *firing
        eval_time: 60m
        exp_samples: [{labels: '{alertname="TpucacheOperatorFailing"}', value: 1}]
