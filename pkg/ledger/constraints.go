package ledger

import "slices"

// When says when a dataset's constraints are built.
type When string

// The values of --apply-constraints. The zero When is Auto.
const (
	Auto   When = "auto"
	Manual When = "manual"
	Always When = "always"
)

// Constraints is a dataset's policy for them, and what the last pass left to
// say. Which of them exist is for the database's catalog to tell.
type Constraints struct {
	When          When   `json:"when,omitempty"`
	NoPrimaryKeys Tables `json:"no_primary_keys,omitempty"`
	NoUnique      Tables `json:"no_unique,omitempty"`
	NoForeignKeys bool   `json:"no_foreign_keys,omitempty"`
	NoBlockIndex  bool   `json:"no_block_index,omitempty"`

	// Settled holds Auto back until the next run starts. Without it a drop would
	// be undone, and a constraint that the data violates tried again, at every block.
	Settled  bool      `json:"settled,omitempty"`
	Failures []Failure `json:"failures,omitempty"`
}

// Failure is why a pass could not build or drop a constraint.
type Failure struct {
	Table  string `json:"table"`
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// AllTables stands for every table in Tables.
const AllTables = "all"

// Tables is some tables, by their names in the layout.
type Tables []string

// Has reports whether table is one of t.
func (t Tables) Has(table string) bool {
	return slices.Contains(t, table) || slices.Contains(t, AllTables)
}

// AwaitsAuto reports whether Auto has yet to run.
func (c Constraints) AwaitsAuto() bool { return c.When != Manual && c.When != Always && !c.Settled }

// CaughtUp reports whether the tail was last at the chain head, with no gap behind it.
func (l *Ledger) CaughtUp() bool {
	tail, ok := l.Tail()
	return ok && tail.Live && len(l.Gaps()) == 0
}
