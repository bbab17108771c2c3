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
	UUID string `json:"uuid"`
	// Parts grows by one with each part that is inserted.
	Parts uint64 `json:"parts"`
	// Last is the highest number of a part, if the partitions share one series. Unlike Parts, it stands when an old partition goes.
	Last int64 `json:"last,omitempty"`
	// Newest is the partition that was written last, unless the table is empty or has a TTL.
	Newest partition `json:"newest,omitzero"`
	// Paths has a hash of each chain of views that leads to the table. Their names and UUIDs are part of a token.
	Paths []uint32 `json:"paths,omitempty"`

	window     window
	partitions []partition
}

// partition has the lowest and the highest number of the inserted parts that its rows are merged from.
type partition struct {
	ID    string `json:"id"`
	First int64  `json:"first"`
	Last  int64  `json:"last"`
}

func markOf(n *node, w window, partitions []partition) mark {
	m := mark{UUID: n.uuid, window: w, partitions: partitions}
	if len(partitions) == 0 {
		return m
	}
	if !hasTTL(n.definition) {
		m.Newest = partitions[0]
	}
	whole := partitions[0]
	for _, p := range partitions {
		m.Parts += uint64(p.Last - p.First + 1)
		whole.First, whole.Last = min(whole.First, p.First), max(whole.Last, p.Last)
	}
	if !n.isReplicated() { // Its partitions share one series of numbers.
		m.Parts, m.Last = uint64(whole.Last-whole.First+1), whole.Last
	}
	return m
}

// partsSince counts the parts that the table has got.
func (m mark) partsSince(was mark) uint64 {
	if was.Last > 0 {
		return uint64(max(m.Last-was.Last, 0))
	}
	return m.Parts - min(m.Parts, was.Parts)
}

// emptied reports whether the table has been truncated or replaced, and so has forgotten its tokens.
func (m mark) emptied(was mark) bool {
	kept := func(p partition) bool { return p.ID == was.Newest.ID && p.First <= was.Newest.Last }
	return m.UUID != "" && (m.UUID != was.UUID || was.Newest.ID != "" && !slices.ContainsFunc(m.partitions, kept))
}

// rerouted reports whether rows have come to the table, and would now come by way of other views.
func (m mark) rerouted(was mark) bool {
	return m.Parts != was.Parts && was.hasPathBesides(m) && m.hasPathBesides(was)
}

func (m mark) hasPathBesides(other mark) bool {
	return slices.ContainsFunc(m.Paths, func(path uint32) bool { return !slices.Contains(other.Paths, path) })
}

// observe returns a witness of all the catalog's tables that store rows.
func (d dataset) observe(ctx context.Context, c *catalog, windows map[tableID]window) (now witness, err error) {
	if d.replicas == nil {
		if now.Boot, err = d.boot(ctx); err != nil {
			return now, err
		}
	}
	partitions, err := d.partitionsOf(ctx, c)
	if err != nil {
		return now, err
	}
	now.Marks = map[string]mark{}
	c.walk(c.roots, func(n *node, path []*node) {
		if !n.isMergeTree() {
			return
		}
		m, seen := now.Marks[n.String()]
		if !seen {
			m = markOf(n, windows[n.tableID], partitions[n.tableID])
		}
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

// partitionsOf returns each table's partitions, the one that was written last first.
func (d dataset) partitionsOf(ctx context.Context, c *catalog) (map[tableID][]partition, error) {
	var databases, names []string
	for id := range c.byID {
		databases, names = append(databases, id.database), append(names, id.name)
	}
	partitions := map[tableID][]partition{}
	var database, table, id proto.ColStr
	var first, last proto.ColInt64
	err := d.query(ctx, `SELECT database, table, partition_id, min(min_block_number), max(max_block_number) FROM system.parts
		WHERE active AND database IN (`+list(databases, literal)+`) AND table IN (`+list(names, literal)+`) AND NOT startsWith(partition_id, 'patch-')
		GROUP BY database, table, partition_id ORDER BY max(modification_time) DESC`, func(i int) {
		of := tableID{database.Row(i), table.Row(i)}
		partitions[of] = append(partitions[of], partition{id.Row(i), first[i], last[i]})
	}, &database, &table, &id, &first, &last)
	return partitions, err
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
		if m := w.Marks[table]; m.window.parts > 0 && m.partsSince(then.Marks[table]) > m.window.parts/share {
			return table
		}
	}
	return ""
}

// whyCopied is for a witness of the tables that a replay reaches. One that a new view fills has never seen
// the tokens, and the rows that it has got since then may be copies of the half-written ones.
func (w witness) whyCopied(then witness) string {
	for _, table := range slices.Sorted(maps.Keys(w.Marks)) {
		if was, is := then.Marks[table], w.Marks[table]; is.hasPathBesides(was) && is.partsSince(was) > 0 {
			return fmt.Sprintf("they were half written when table %s got a new materialized view", table)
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
		switch was, is := then.Marks[table], w.Marks[table]; {
		case is.window.seconds > 0 && w.Time > then.Time+is.window.seconds:
			return fmt.Sprintf("they were half written, too long ago for table %s to know them again", table)
		case is.emptied(was):
			return fmt.Sprintf("they were half written when table %s was emptied or made anew", table)
		case is.rerouted(was):
			return fmt.Sprintf("they were half written when a materialized view that fills table %s was renamed or made anew", table)
		}
	}
	return ""
}
