package db

import (
	"fmt"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// Misfits returns SQL, for every database, that selects one text of a table which a conversion cannot keep,
// with its block. matches is the database's own way to test a text, %s, against a regular expression, '%s'.
func Misfits(table, column, matches string, bounds schema.Bounds) string {
	whole := fmt.Sprintf(`substring(regexp_replace(%s, '^-?0*([0-9]*).*', '\1'), 1, 100)`, column)
	within := func(most string) string {
		return fmt.Sprintf(`(length(%s), %[1]s) <= (%d, '%s')`, whole, len(most), most)
	}
	return fmt.Sprintf(`SELECT concat('block ', %s, ' has "', substring(%s, 1, 100), '"') FROM %s
		WHERE %[2]s IS NOT NULL AND NOT (%[4]s AND CASE WHEN substring(%[2]s, 1, 1) = '-' THEN %[5]s ELSE %[6]s END) LIMIT 1`,
		schema.BlockNumberColumn, column, table, fmt.Sprintf(matches, column, bounds.Pattern), within(bounds.Lowest), within(bounds.Highest))
}

// RefuseMisfit is the error for what Misfits has selected.
func RefuseMisfit(table schema.Table, a schema.Alteration, misfit string) error {
	return ledger.Refusef("column %q cannot be converted to %s, since %s, which is no plain number that fits: "+
		"leave the convertTo out, or load into another --schema", table.Name+"."+a.Old.Name, a.New.Type, misfit)
}
