package postgres

import (
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/services/loader/poolviews"
)

// Index is an index that the constraint pass builds. Table and Name are not
// quoted, and Definition is what follows the table in CREATE INDEX.
type Index struct{ Table, Name, Definition string }

// PoolIndexes returns the indexes that the pool-state views look pools up by.
// Any other layout has none.
func PoolIndexes(layout schema.Layout) []Index {
	if !poolviews.Fit(layout) {
		return nil
	}
	return []Index{
		{poolstate.ChangesetTable, "_weir_pool_shape_", `(pool, ` + poolScript.Part("shape", "") + `, block_num)`},
		{poolstate.ChangesetTable, "_weir_pool_curve_", `(pool, block_num) WHERE liquidity_changes[1] IS NOT NULL`},
		{poolstate.ManifestTable, "_weir_base_blocks_", `(block_num) WHERE detail_level = 'base' AND event_type = 'all'`},
	}
}
