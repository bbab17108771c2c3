# What to load. Every block from HISTORY_START on is paid for once the backfill runs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: weir-dataset
data:
  PACKAGE: pool-state
  WEIR_CHAIN: mainnet
  WEIR_SCHEMA: mainnet
  # The backfill loads from the first up to the second, and the live extractor from there on.
  HISTORY_START: "10000834"
  LIVE_START: "24000000"
  WEIR_LOADER: weir-loader:7474
  WEIR_LOADER_CA: /tls/ca.crt
  WEIR_SPOOL_DIR: /spool
  WEIR_SPOOL_MAX_SIZE: 8GiB
  WEIR_PROMETHEUS_ADDR: 0.0.0.0:9102
  # The daily check fails if the last final block is older than this.
  MAX_LAG: 2h
