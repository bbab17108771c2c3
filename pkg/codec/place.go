package codec

import (
	"fmt"
	"slices"

	"github.com/weir-data/weir/pkg/schema"
)

// place is a table's column, with the leeway that it was given. One message type may be stored in many, so only
// the column being written can say what an unusual value means. A usual one never needs to ask.
type place struct {
	table, column, path string
	lossy, unbounded    bool
	// anySize takes the times and keys that one database alone stores correctly. A dataset of the first rules may have some.
	anySize bool
}

// newPlace returns an index into the plan's places. A child_of column also has the leeway of the one that it copies.
func (c *compiler) newPlace(t *table, column schema.Column, copied *link) int {
	p := place{table: t.Name, column: column.Name, path: t.Path(column)}
	names := func(path string) bool {
		return path == p.path || copied != nil && path == copied.ancestor.table.Path(copied.column.Column)
	}
	leeway := c.schema.Options.Leeway
	p.lossy, p.unbounded = slices.ContainsFunc(leeway.LossyText, names), slices.ContainsFunc(leeway.Unbounded, names)
	p.anySize = p.unbounded || c.schema.Options.Rules == schema.FirstRules || c.upstream
	c.places = append(c.places, p)
	return len(c.places) - 1
}

// place is the column being written.
func (b *Batch) place() *place { return &b.plan.places[b.at] }

// unboundedHint is the way on from a value that PostgreSQL and JSON could hold.
func (b *Batch) unboundedHint() string {
	return fmt.Sprintf("give --unbounded %s to store it in PostgreSQL, or in JSON, as it is", b.place().path)
}
