# Who can reach the services of docker-compose.yml, which picks one entry for each.
# A password that is not set in .env is a public one, and must guard no published port.
services:
  postgres: {}
  postgres-with-password:
    ports: ["127.0.0.1:5432:5432"]

  clickhouse: {}
  clickhouse-with-password:
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:8123:8123"]

  # Anybody may look, as at Prometheus, and nobody can log in.
  grafana:
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
  grafana-with-password:
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-}
