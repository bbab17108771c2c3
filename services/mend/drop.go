package mend

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/services/extractor"
)

// Drop removes a dataset, and its spools in spoolDir, which it counts. They go once nothing can
// refuse any more, and before the ledger, whose id is all that would find them after a kill.
func Drop(ctx context.Context, database db.Database, schema, spoolDir string) (spools int, err error) {
	l, err := database.Read(ctx, schema)
	if err != nil {
		return 0, err
	}
	if l.Adoption != nil {
		return 0, errors.New("nothing was dropped, since its tables are those of `substreams sink`: run `weir adopt --hand-back`, and then drop them yourself")
	}
	held, err := extractor.HoldSpools(spoolDir, l.ID)
	if errors.Is(err, segment.ErrLocked) {
		return 0, fmt.Errorf("nothing was dropped, since %w: stop that extractor first", err)
	}
	if err != nil {
		return 0, err
	}
	return len(held.Dirs), errors.Join(database.Drop(ctx, schema, l.ID, held.Remove), held.Release())
}
