package clickhouse

import (
	"context"
	"fmt"
	"strings"

	"github.com/weir-data/weir/db"
)

// CountRows implements db.Counter. No count could commit together with the rows, so it only says of each table what stands in the way.
func (click *Database) CountRows(ctx context.Context, database string) (report db.TableReport, err error) {
	err = click.conns.with(ctx, func(c *conn) error {
		d := dataset{conn: c, name: database}
		tables, err := d.readCatalog(ctx, d.usersTables())
		if err != nil {
			return err
		}
		for _, n := range tables.roots {
			if !strings.HasPrefix(n.name, innerPrefix) {
				report.LeftOut = append(report.LeftOut, fmt.Sprintf("table %s, %s", n.name, n.whyUncounted()))
			}
		}
		return nil
	})
	return report, err
}

func (n *node) whyUncounted() string {
	switch family, _ := familyOf(n.engine); {
	case hasTTL(n.definition):
		return "whose TTL removes rows"
	case family == "Null":
		return "whose engine keeps no rows"
	case n.isMergeTree() && family != "MergeTree":
		return "whose engine merges rows"
	}
	return "since on ClickHouse Weir keeps no count of a table that SQL has made"
}
