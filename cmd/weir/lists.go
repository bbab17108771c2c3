package main

import (
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/db/clickhouse"
	"github.com/weir-data/weir/db/postgres"
	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/kinds/changes"
	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/kinds/protorows"
)

// drivers is the one list of databases.
var drivers = db.Drivers{postgres.Driver, clickhouse.Driver}

// allKinds is the one list of kinds of module. list matters only to a run that computes pool state.
func allKinds(list pools.List) kinds.All {
	return kinds.All{pools.Kind(list), changes.Kind, protorows.Kind}
}
