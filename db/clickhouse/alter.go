package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/schema"
)

// alterTables changes nothing unless every conversion can be made. Each statement can be repeated.
func (d dataset) alterTables(ctx context.Context, extensions []schema.Extension) error {
	var statements []string
	for _, e := range extensions {
		alter := "ALTER TABLE " + d.table(e.New.Name) + " "
		texts, err := d.textsToConvert(ctx, e)
		if err != nil {
			return err
		}
		if len(texts) > 0 {
			// Deleted rows are only hidden, and would be converted too.
			statements = append(statements, alter+"APPLY PATCHES SETTINGS mutations_sync = 2", alter+"APPLY DELETED MASK SETTINGS mutations_sync = 2")
		}
		for _, column := range texts {
			statements = append(statements, fmt.Sprintf("%sUPDATE %s = '0' WHERE %[2]s = '' SETTINGS mutations_sync = 2", alter, column))
		}
		for _, a := range e.Renamed() {
			statements = append(statements, alter+"RENAME COLUMN IF EXISTS "+quoteName(a.Old.Name)+" TO "+quoteName(a.New.Name))
		}
		var actions []string
		added, retyped := e.ClickHouseColumns()
		for _, c := range added {
			actions = append(actions, "ADD COLUMN IF NOT EXISTS "+quoteName(c.Name)+" "+c.Type)
		}
		for _, c := range retyped {
			actions = append(actions, "MODIFY COLUMN "+quoteName(c.Name)+" "+c.Type)
		}
		if len(actions) > 0 {
			statements = append(statements, alter+strings.Join(actions, ", "))
		}
	}
	return d.execAll(ctx, statements)
}

// textsToConvert returns the columns that have yet to become numbers, or refuses one. The server would let a number wrap around.
func (d dataset) textsToConvert(ctx context.Context, e schema.Extension) (columns []string, err error) {
	found, err := d.describeWithColumns(ctx, []string{e.Old.Name})
	if err != nil || found[e.Old.Name] == nil {
		return nil, err
	}
	for _, a := range e.Converted() {
		isText := func(c schema.SQLColumn) bool { return c.Name == a.Old.Name && strings.Contains(c.Type, "String") }
		if a.Old.Type != schema.String || !slices.ContainsFunc(found[e.Old.Name].columns, isText) {
			continue
		}
		var misfits proto.ColStr
		var refusal error
		query := db.Misfits(d.table(e.Old.Name), "ifNull("+quoteName(a.Old.Name)+", '')", "match(%s, '%s')", a.New.Bounds())
		if err := d.query(ctx, query, func(i int) { refusal = db.RefuseMisfit(e.Old, a, misfits.Row(i)) }, &misfits); err != nil {
			return nil, err
		} else if refusal != nil {
			return nil, refusal
		}
		columns = append(columns, quoteName(a.Old.Name))
	}
	return columns, nil
}
