package db

import (
	"cmp"
	"context"
	"fmt"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
)

// Constrainer is a Database whose tables have constraints. Its Update gives new
// tables their block index, and under ledger.Always all the rest.
type Constrainer interface {
	// Survey compares what the dataset should have with the catalog.
	Survey(ctx context.Context, schema string, dataset ledger.Dataset) (Survey, error)

	// RunPass waits until the schema has no other pass, on any loader. It uses
	// connections of its own, one more than the pass's parallelism. A constraint
	// that fails is reported, and is not RunPass's error.
	RunPass(ctx context.Context, pass Pass, report func(*loaderv1.PassProgress)) error

	// Analyze refreshes the planner's statistics.
	Analyze(ctx context.Context, schema string, dataset ledger.Dataset) error
}

// Survey is the state of a schema's constraints.
type Survey struct {
	// BlockIndexes are kept apart, since no policy delays them and no pass drops them.
	BlockIndexes, Constraints []*loaderv1.Constraint
	Running                   bool
}

// Goal is what a pass is for.
type Goal int

const (
	// BuildAll builds all that the policy asks for.
	BuildAll Goal = iota
	// BuildIfDue is BuildAll, unless another pass has settled the dataset while this one waited.
	BuildIfDue
	// BuildBlockIndexes builds those alone.
	BuildBlockIndexes
	// DropAll drops all but the block indexes.
	DropAll
)

// Pass is one round of building or dropping a schema's constraints.
type Pass struct {
	Schema string
	Goal   Goal
	Effort
}

// Effort is how much of the database a pass may use.
type Effort struct {
	// Parallelism is how many tables are worked on at once.
	Parallelism int
	// WorkMem is maintenance_work_mem in bytes, or 0 for the server's setting.
	WorkMem uint64
}

// With returns e with each setting that is not zero, or says which is out of bounds.
func (e Effort) With(parallelism int, workMem uint64) (Effort, error) {
	const maxParallelism, minWorkMem, maxWorkMem = 32, 1 << 20, 1 << 40
	e = Effort{Parallelism: cmp.Or(parallelism, e.Parallelism, 1), WorkMem: cmp.Or(workMem, e.WorkMem)}
	if e.Parallelism < 1 || e.Parallelism > maxParallelism {
		return e, fmt.Errorf("--constraints-parallelism must be from 1 to %d", maxParallelism)
	}
	if e.WorkMem != 0 && (e.WorkMem < minWorkMem || e.WorkMem > maxWorkMem) {
		return e, fmt.Errorf("--constraints-work-mem is %d bytes, and must be from 1MiB to 1TiB", e.WorkMem)
	}
	return e, nil
}
