version: "2"

run:
  relative-path-mode: cfg
  build-tags: [packages, upstream]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Imports point one way: cmd -> kinds -> services -> db -> pkg -> api. The two services meet only in api and pkg.
      rules:
        everywhere:
          files: ["$all", "!**/dev/engine/**"]
          list-mode: lax
          allow:
            - github.com/streamingfast/substreams/pb
          deny:
            - pkg: github.com/streamingfast/substreams/
              desc: only its pb packages; the others pull in a hundred modules and an old OpenTelemetry
        product:
          files: ["$all", "!${config-path}/dev/**"]
          deny:
            - pkg: github.com/weir-data/weir/dev
              desc: the product does not depend on its test tools
            - pkg: github.com/ethereum/go-ethereum
              desc: heavy test dependencies stay in dev
        api:
          files: ["${config-path}/api/**"]
          list-mode: lax
          allow:
            - github.com/weir-data/weir/api
          deny:
            - pkg: github.com/weir-data/weir/
              desc: api imports nothing else of Weir's
        pkg:
          files: ["${config-path}/pkg/**"]
          deny:
            - pkg: github.com/weir-data/weir/services
              desc: services import pkg, not the reverse
            - pkg: github.com/weir-data/weir/db
              desc: databases import pkg, not the reverse
        db:
          files: ["${config-path}/db/**"]
          deny:
            - pkg: github.com/weir-data/weir/services
              desc: services import db, not the reverse
        loader:
          files: ["${config-path}/services/loader/**"]
          deny:
            - pkg: github.com/weir-data/weir/services/extractor
              desc: the services meet only in api and pkg
        extractor:
          files: ["${config-path}/services/extractor/**"]
          deny:
            - pkg: github.com/weir-data/weir/services/loader
              desc: the services meet only in api and pkg
            - pkg: github.com/weir-data/weir/db
              desc: an extractor knows no database
        no-kind:
          files: ["${config-path}/services/**", "${config-path}/db/**", "${config-path}/pkg/**"]
          deny:
            - pkg: github.com/weir-data/weir/kinds
              desc: what a kind adds is handed in by cmd/weir
        no-pool-state:
          files: ["${config-path}/services/**", "${config-path}/db/**", "${config-path}/pkg/ledger/**", "!${config-path}/services/{audit,snapshot}/**"]
          deny:
            - pkg: github.com/weir-data/weir/pkg/poolstate
              desc: pool state belongs in kinds/pools
            - pkg: github.com/weir-data/weir/api/proto/weir/poolstate
              desc: pool state belongs in kinds/pools
            - pkg: github.com/weir-data/weir/substreams
              desc: pool state belongs in kinds/pools
        no-driver:
          files: ["${config-path}/kinds/**", "${config-path}/services/**", "${config-path}/pkg/**", "${config-path}/db/*.go", "!$test"]
          deny:
            - pkg: github.com/weir-data/weir/db/postgres
              desc: only cmd/weir names a database
            - pkg: github.com/weir-data/weir/db/clickhouse
              desc: only cmd/weir names a database
            - pkg: github.com/jackc
              desc: a driver belongs in its database's package
            - pkg: github.com/ClickHouse
              desc: a driver belongs in its database's package
        segment:
          files: ["${config-path}/pkg/segment/**"]
          list-mode: lax
          allow:
            - github.com/weir-data/weir/api/proto/weir/segment
            - github.com/weir-data/weir/pkg/segment
            - github.com/weir-data/weir/pkg/span
          deny:
            - pkg: github.com/weir-data/weir/
              desc: segments know no database and no Ethereum
            - pkg: github.com/streamingfast
              desc: segments know no database and no Ethereum
        poolstate:
          files: ["${config-path}/pkg/poolstate/**", "!$test"]
          deny:
            - pkg: os
              desc: pool state is a pure function and does no I/O
            - pkg: net
              desc: pool state is a pure function and does no I/O
            - pkg: log
              desc: pool state is a pure function and does no I/O
            - pkg: io/fs
              desc: pool state is a pure function and does no I/O
            - pkg: google.golang.org/grpc
              desc: pool state is a pure function and does no I/O
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/weir-data/weir

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
