# For `promtool test rules`. Each alert fires for the run in trouble, and not for the sound ones beside it.
rule_files: [../../../deploy/monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'weir_extractor_head_lag_seconds{schema="stuck"}', values: 0+60x1500}
      - {series: 'weir_extractor_spool_size_bytes{schema="stuck"}', values: 80x1500}
      - {series: 'weir_extractor_spool_budget_bytes{schema="stuck"}', values: 100x1500}
      - {series: 'weir_extractor_loaded_blocks_total{schema="stuck"}', values: 7x1500}
      - {series: 'weir_extractor_stream_retries_total{instance="flaky"}', values: 0+2x1500}

      - {series: 'weir_extractor_head_lag_seconds{schema="catching-up"}', values: 9000000-600x1500}
      - {series: 'weir_loader_missing_constraints{schema="catching-up"}', values: 3x1500}
      - {series: 'weir_extractor_spool_size_bytes{schema="backfill"}', values: 100x1500}
      - {series: 'weir_extractor_spool_budget_bytes{schema="backfill"}', values: 100x1500}
      - {series: 'weir_extractor_loaded_blocks_total{schema="backfill"}', values: 0+1000x1500}

      - {series: 'weir_extractor_head_lag_seconds{schema="bare"}', values: 5x1500}
      - {series: 'weir_loader_missing_constraints{schema="bare"}', values: 3x1500}
      - {series: 'weir_verify_passed{schema="bare"}', values: 1x1500}
      - {series: 'weir_verify_passed{schema="damaged"}', values: 0x1500}
      - {series: 'kube_cronjob_created{cronjob="weir-verify", namespace="failing"}', values: -90000x1500}
      - {series: 'kube_cronjob_created{cronjob="weir-verify", namespace="passing"}', values: -90000x1500}
      - {series: 'kube_cronjob_status_last_successful_time{cronjob="weir-verify", namespace="passing"}', values: 0x1500}
    promql_expr_test:
      - expr: count by (alertname, schema, instance, namespace) (ALERTS{alertstate="firing"})
        eval_time: 1460m
        exp_samples:
          - {labels: '{alertname="WeirBehindTheHead", schema="stuck"}', value: 1}
          - {labels: '{alertname="WeirSpoolFilling", schema="stuck"}', value: 1}
          - {labels: '{alertname="WeirNothingCommitted", schema="stuck"}', value: 1}
          - {labels: '{alertname="WeirStreamFailing", instance="flaky"}', value: 1}
          - {labels: '{alertname="WeirConstraintsMissing", schema="bare"}', value: 1}
          - {labels: '{alertname="WeirVerifyFailing", schema="damaged"}', value: 1}
          - {labels: '{alertname="WeirScheduledVerifyFailing", namespace="failing"}', value: 1}
