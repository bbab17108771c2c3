package clickhouse

import (
	"embed"

	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/services/loader/poolviews"
)

//go:embed sql/*.sql
var poolSQL embed.FS

var poolScript = poolviews.Parse(poolSQL, nil)

// poolViewStatements begin with the ledger, which the views read. They leave
// alone whatever has a view's name already.
func poolViewStatements(database string, layout schema.Layout) []string {
	if !poolviews.Fit(layout) {
		return nil
	}
	return append([]string{createLedger(database)}, poolScript.Statements(QuoteName(database))...)
}
