groups:
  - name: weir
    rules:
      - alert: WeirBehindTheHead
        # With --final-blocks-only, add the chain's time to finality.
        expr: weir_extractor_head_lag_seconds > 300 and deriv(weir_extractor_head_lag_seconds[10m]) > -0.1
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.schema }} is {{ $value | humanizeDuration }} behind the chain, and not catching up"
          description: weir_extractor_wait_seconds_total shows what it waits on (docs/observing.md).

      - alert: WeirSpoolFilling
        # A backfill is meant to outrun its database, so this is for runs that follow the head.
        expr: weir_extractor_spool_size_bytes / weir_extractor_spool_budget_bytes > 0.75 and weir_extractor_head_lag_seconds
        for: 10m
        labels: {severity: warn}
        annotations:
          summary: "The spool of {{ $labels.schema }} is {{ $value | humanizePercentage }} full"
          description: The database is falling behind. At the budget the stream waits; nothing is lost.

      - alert: WeirNothingCommitted
        expr: weir_extractor_spool_size_bytes > 0 and increase(weir_extractor_loaded_blocks_total[10m]) == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.schema }} has spooled blocks, and the database takes none"
          description: The extractor's log has the loader's reason.

      - alert: WeirStreamFailing
        expr: increase(weir_extractor_stream_retries_total[10m]) > 10
        labels: {severity: warn}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its endpoint"

      - alert: WeirConstraintsMissing
        # Only at the head: during a backfill they are meant to be missing.
        expr: >-
          min by (schema) (weir_loader_missing_constraints) > 0
          and on (schema) weir_extractor_head_lag_seconds < 300
        for: 24h
        labels: {severity: warn}
        annotations:
          summary: "{{ $labels.schema }} lacks {{ $value }} constraints"
          description: "`weir constraints status` says which, and why."

      - alert: WeirVerifyFailing
        # From `weir verify --follow`.
        expr: weir_verify_passed == 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.schema }} does not pass its check"
          description: The check's output names the blocks (docs/verify.md).

      - alert: WeirScheduledVerifyFailing
        # From kube-state-metrics. It also fires if the job has never succeeded.
        expr: >-
          time() - (kube_cronjob_status_last_successful_time{cronjob="weir-verify"} or kube_cronjob_created{cronjob="weir-verify"}) > 26 * 3600
        labels: {severity: page}
        annotations:
          summary: The daily check has not passed for a day
          description: The job's log names the blocks (docs/verify.md).
