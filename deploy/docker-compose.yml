# `docker compose up` loads the demo recording into PostgreSQL. See docs/deploy.md.
name: weir

x-weir: &weir
  build: {context: .., dockerfile: deploy/Dockerfile}
  read_only: true
  cap_drop: [ALL]
  restart: on-failure
  # Time to seal the open segment, or to commit those in flight.
  stop_grace_period: 30s

x-loader: &loader
  <<: *weir
  restart: unless-stopped
  command: loader --listen 0.0.0.0:7474 --plaintext --prometheus-addr 0.0.0.0:9102

x-extractor: &extractor
  <<: *weir
  # A flag wins over a variable, so an endpoint replaces the recording.
  command: >-
    extractor pool-state --loader-plaintext --prometheus-addr 0.0.0.0:9102
    ${ENDPOINT:+--endpoint $ENDPOINT --chain ${CHAIN:-mainnet} --schema ${SCHEMA:-${CHAIN:-mainnet}}
    --start-block ${START:--100}}

x-source: &source
  WEIR_BLOCKS: /demo/blocks
  WEIR_CHAIN: /demo/chain.yaml
  WEIR_SCHEMA: demo
  WEIR_LOADER_TOKEN: &token ${LOADER_TOKEN:-for-this-machine-only}
  SUBSTREAMS_API_KEY: ${SUBSTREAMS_API_KEY:-}
  SUBSTREAMS_API_TOKEN: ${SUBSTREAMS_API_TOKEN:-}

services:
  postgres:
    image: postgres:17
    extends: {file: compose-access.yml, service: "postgres${DATABASE_PASSWORD:+-with-password}"}
    restart: unless-stopped
    environment:
      POSTGRES_USER: weir
      POSTGRES_PASSWORD: &password ${DATABASE_PASSWORD:-weir}
    shm_size: 1gb
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, weir]
      interval: 2s
      retries: 30

  loader:
    <<: *loader
    environment:
      WEIR_DSN: postgres://weir@postgres:5432/weir?sslmode=disable
      PGPASSWORD: *password
      WEIR_TOKEN: *token
    depends_on:
      postgres: {condition: service_healthy}

  extractor:
    <<: *extractor
    environment:
      <<: *source
      WEIR_LOADER: loader:7474
    volumes: ["spool:/spool", "./demo:/demo:ro"]
    depends_on: [loader]

  clickhouse:
    profiles: [clickhouse]
    image: clickhouse/clickhouse-server:26.7
    extends: {file: compose-access.yml, service: "clickhouse${DATABASE_PASSWORD:+-with-password}"}
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: weir
      CLICKHOUSE_PASSWORD: *password
    volumes: ["clickhouse:/var/lib/clickhouse"]
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]
      interval: 2s
      retries: 60

  clickhouse-loader:
    <<: *loader
    profiles: [clickhouse]
    environment:
      WEIR_DSN: clickhouse://weir:${DATABASE_PASSWORD:-weir}@clickhouse:9000/default
      WEIR_TOKEN: *token
    depends_on:
      clickhouse: {condition: service_healthy}

  # It has a stream of its own, which a provider bills.
  clickhouse-extractor:
    <<: *extractor
    profiles: [clickhouse]
    environment:
      <<: *source
      WEIR_LOADER: clickhouse-loader:7474
    volumes: ["clickhouse-spool:/spool", "./demo:/demo:ro"]
    depends_on: [clickhouse-loader]

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    extends: {file: compose-access.yml, service: "grafana${GRAFANA_PASSWORD:+-with-password}"}
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./monitoring/grafana/datasource.yml:/etc/grafana/provisioning/datasources/weir.yml:ro
      - ./monitoring/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/weir.yml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/weir.json:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]

volumes:
  postgres:
  spool:
  clickhouse:
  clickhouse-spool:
  prometheus:
  grafana:
