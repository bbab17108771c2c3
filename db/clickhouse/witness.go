package clickhouse

import (
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/ClickHouse/ch-go/proto"
)

// bootTable is in memory, so a restart of the server empties it.
const bootTable = ownPrefix + "boot_"

func createBoot(database string) string {
	return `CREATE TABLE IF NOT EXISTS ` + qualified(database, bootTable) + ` (id String) ENGINE = Memory`
}

// witness is how things stood before some inserts. A later one shows whether the server would still know their repeats.
type witness struct {
	// Boot has the rows of bootTable, on one server.
	Boot []string `json:"boot,omitempty"`
	// Time is the server's, in Unix seconds.
	Time uint64 `json:"time"`
	// Marks are by the quoted name of their table.
	Marks map[string]mark `json:"marks"`
}

type mark struct {
	// Parts grows by one with each part that is inserted.
	Parts uint64 `json:"parts"`
	// Paths has a hash of each chain of views that leads to the table. Their names and UUIDs are part of a token.
	Paths  []uint32 `json:"paths,omitempty"`
	window window
}

// observe returns a witness of all the catalog's tables that store rows.
func (d dataset) observe(ctx context.Context, c *catalog, windows map[tableID]window) (now witness, err error) {
	if d.replicas == nil {
		if now.Boot, err = d.boot(ctx); err != nil {
			return now, err
		}
	}
	parts, err := d.countParts(ctx, c)
	if err != nil {
		return now, err
	}
	now.Marks = map[string]mark{}
	c.walk(c.roots, func(n *node, path []*node) {
		if !n.isMergeTree() {
			return
		}
		m := now.Marks[n.String()]
		m.Parts, m.window = parts[n.tableID], windows[n.tableID]
		if len(path) > 0 {
			m.Paths = append(m.Paths, crc32.ChecksumIEEE([]byte(list(path, func(view *node) string { return view.String() + view.uuid }))))
		}
		now.Marks[n.String()] = m
	})
	now.Time, err = d.count(ctx, `SELECT toUInt64(now())`)
	return now, err
}

func (d dataset) boot(ctx context.Context) ([]string, error) {
	ids, err := d.texts(ctx, `SELECT id FROM `+d.table(bootTable))
	if err != nil || len(ids) > 0 {
		return ids, err
	}
	id := rand.Text()
	return []string{id}, d.exec(ctx, `INSERT INTO `+d.table(bootTable)+` SELECT `+literal(id))
}

// countParts returns how many inserted parts each table's rows are merged from, by their block numbers.
// A replicated table numbers each partition by itself.
func (d dataset) countParts(ctx context.Context, c *catalog) (map[tableID]uint64, error) {
	var database, table proto.ColStr
	var whole, summed proto.ColUInt64
	var databases, names []string
	for id := range c.byID {
		databases, names = append(databases, id.database), append(names, id.name)
	}
	parts := map[tableID]uint64{}
	err := d.query(ctx, `SELECT database, table, toUInt64(max(last) - min(first) + 1), toUInt64(sum(last - first + 1)) FROM (
		SELECT database, table, min(min_block_number) AS first, max(max_block_number) AS last FROM system.parts
		WHERE active AND database IN (`+list(databases, literal)+`) AND table IN (`+list(names, literal)+`) GROUP BY database, table, partition_id
	) GROUP BY database, table`, func(i int) {
		if n := c.byID[tableID{database.Row(i), table.Row(i)}]; n != nil {
			if parts[n.tableID] = whole[i]; n.isReplicated() {
				parts[n.tableID] = summed[i]
			}
		}
	}, &database, &table, &whole, &summed)
	return parts, err
}

// only returns w with the marks of some tables alone.
func (w witness) only(tables []*node) witness {
	all := w.Marks
	w.Marks = map[string]mark{}
	for _, n := range tables {
		if m, stores := all[n.String()]; stores {
			w.Marks[n.String()] = m
		}
	}
	return w
}

// crowded returns a table that has got more than a share of its window in parts since then, or nothing.
func (w witness) crowded(then witness, share uint64) string {
	for _, table := range slices.Sorted(maps.Keys(then.Marks)) {
		if m := w.Marks[table]; m.window.parts > 0 && m.Parts > then.Marks[table].Parts+m.window.parts/share {
			return table
		}
	}
	return ""
}

// whyUnrepeatable returns the reason why the inserts that began at then cannot be repeated exactly, or nothing.
func (w witness) whyUnrepeatable(then witness) string {
	if len(then.Boot) > 0 && !slices.Contains(w.Boot, then.Boot[0]) {
		// It logs a token before it keeps the part, and would take the repeat of a lost part for a double.
		return "the server went down in mid-insert, and a table that is not replicated may then lose rows and refuse them again"
	}
	if table := w.crowded(then, 2); table != "" {
		return fmt.Sprintf("they were half written, and table %s has had too many inserts since to know them again", table)
	}
	for _, table := range slices.Sorted(maps.Keys(then.Marks)) {
		was, is := then.Marks[table], w.Marks[table]
		lacks := func(paths []uint32) func(uint32) bool {
			return func(path uint32) bool { return !slices.Contains(paths, path) }
		}
		switch {
		case is.window.seconds > 0 && w.Time > then.Time+is.window.seconds:
			return fmt.Sprintf("they were half written, too long ago for table %s to know them again", table)
		case is.Parts != was.Parts && slices.ContainsFunc(was.Paths, lacks(is.Paths)) && slices.ContainsFunc(is.Paths, lacks(was.Paths)):
			return fmt.Sprintf("they were half written when a materialized view that fills table %s was renamed or made anew", table)
		}
	}
	return ""
}
