package clickhouse

import (
	"context"
	"embed"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/services/loader/poolviews"
)

//go:embed sql/*.sql
var poolSQL embed.FS

var poolScript = poolviews.Parse(poolSQL, nil)

func poolViews(database string, layout schema.Layout) []poolviews.View {
	if !poolviews.Fit(layout) {
		return nil
	}
	return poolScript.Views(QuoteName(database))
}

func viewStatements(views []poolviews.View) (statements []string) {
	for _, v := range views {
		if head, query, _ := strings.Cut(v.Statement, "."+v.Name+" AS"); v.Name != "" {
			v.Statement = head + "." + v.Name + " AS (" + query + "\n) COMMENT " + literal(poolviews.Comment)
		}
		statements = append(statements, v.Statement)
	}
	return statements
}

// makePoolViews restores and upgrades the views.
func (d dataset) makePoolViews(ctx context.Context, layout schema.Layout) error {
	views := poolViews(d.name, layout)
	if len(views) == 0 {
		return nil
	}
	found := map[string]poolviews.Found{}
	var name, definition, comment proto.ColStr
	if err := d.query(ctx, `SELECT name, as_select, comment FROM system.tables WHERE database = `+literal(d.name)+
		` AND name IN (`+list(views, func(v poolviews.View) string { return literal(v.Name) })+`)`,
		func(i int) {
			found[name.Row(i)] = poolviews.Found{Definition: definition.Row(i), Comment: comment.Row(i)}
		},
		&name, &definition, &comment); err != nil {
		return err
	}
	return d.execAll(ctx, viewStatements(poolviews.Due(views, found)))
}
