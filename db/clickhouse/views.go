package clickhouse

import (
	"context"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/db"
)

func viewStatements(extras db.Extras) (statements []string) {
	for _, t := range extras.Tables {
		statements = append(statements, t.Statement)
	}
	for _, v := range extras.Views {
		if head, query, _ := strings.Cut(v.Statement, "."+v.Name+" AS"); v.Name != "" {
			v.Statement = head + "." + v.Name + " AS (" + query + "\n) COMMENT " + literal(extras.Comment())
		}
		statements = append(statements, v.Statement)
	}
	return statements
}

// makeViews restores and upgrades the views, with the tables that they need.
func (d dataset) makeViews(ctx context.Context, extras db.Extras) error {
	if len(extras.Views) == 0 {
		return nil
	}
	found := map[string]db.Found{}
	var name, definition, comment proto.ColStr
	if err := d.query(ctx, `SELECT name, as_select, comment FROM system.tables WHERE database = `+literal(d.name)+
		` AND name IN (`+list(extras.Names(), literal)+`)`,
		func(i int) {
			found[name.Row(i)] = db.Found{Definition: definition.Row(i), Comment: comment.Row(i)}
		},
		&name, &definition, &comment); err != nil {
		return err
	}
	return d.execAll(ctx, viewStatements(extras.Due(found)))
}
