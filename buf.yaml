version: v2
modules:
  - path: api/proto
lint:
  use:
    - STANDARD
  ignore:
    # Its names are fixed by the packages that already use them.
    - api/proto/sf/substreams/sink/sql/schema/v1/schema.proto
breaking:
  use:
    - WIRE
