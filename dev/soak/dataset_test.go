package soak

import (
	"testing"

	"github.com/weir-data/weir/dev/dbchanges"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/dev/workload"
)

// dataset is what a soak loads.
type dataset struct {
	pkg     string
	first   uint64
	payload func(block uint64, fork int) []byte
	// table gets rows in every block.
	table string
	// backfillSchema gives the backfill a dataset of its own, where blocks must go in order.
	backfillSchema string
	// views gives the tables a cascade of materialized views, and cluster puts them all on its replicas.
	views   bool
	cluster *testdb.Cluster
}

func nestedRows(t *testing.T) dataset {
	return dataset{pkg: scripted.WritePackage(t, workload.Nested.Output(), 0), payload: workload.Nested.Blocks(10), table: "fills"}
}

// changedRows has sums, so a block that is applied twice, or is not wholly undone, shows for good.
func changedRows(t *testing.T) dataset {
	g := dbchanges.Generator{Seed: *seed, Rows: 10, Keys: 50}
	return dataset{pkg: dbchanges.WritePackage(t, dbchanges.Schema), first: 1, payload: dbchanges.Payload(g.Mixed), table: "balances", backfillSchema: "history"}
}
