global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # By DNS, so that a service whose profile is off is no target.
  - job_name: weir
    dns_sd_configs:
      - names: [loader, extractor, clickhouse-loader, clickhouse-extractor]
        type: A
        port: 9102
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: instance}
