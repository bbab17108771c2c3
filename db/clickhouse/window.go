package clickhouse

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/pkg/ledger"
)

// A table drops a repeated insert only while the first is in its window: its latest parts, and if it is replicated, of the latest time.
const (
	plainWindow      = "non_replicated_deduplication_window"
	replicatedWindow = "replicated_deduplication_window"
	windowSeconds    = "replicated_deduplication_window_seconds"

	// Weir accepts the least, and sets the usual.
	leastWindow, usualWindow   = 100, 10_000
	leastSeconds, usualSeconds = 7 * 24 * 3600, 10 * 365 * 24 * 3600
)

type window struct{ parts, seconds uint64 }

var numericSetting = regexp.MustCompile(`\b(\w+_deduplication_window\w*) = '?(\d+)`)

// windowIn reads a table's definition. What that does not set comes from defaults.
func windowIn(engine, definition string, defaults map[string]uint64) window {
	get := func(name string) uint64 {
		for _, match := range numericSetting.FindAllStringSubmatch(definition, -1) {
			if match[1] == name {
				value, _ := strconv.ParseUint(match[2], 10, 64) // The server has read it.
				return value
			}
		}
		return defaults[name]
	}
	if _, replicated := familyOf(engine); replicated {
		return window{get(replicatedWindow), get(windowSeconds)}
	}
	return window{get(plainWindow), usualSeconds}
}

// ownWindow is how many parts a table's window has whatever the server's defaults, or 0 if it lasts too short a time.
func ownWindow(engine, definition string) uint64 {
	if w := windowIn(engine, definition, nil); w.seconds >= leastSeconds {
		return w.parts
	}
	return 0
}

func windowSettings(engine string) string {
	if _, replicated := familyOf(engine); replicated {
		return fmt.Sprintf("%s = %d, %s = %d", replicatedWindow, usualWindow, windowSeconds, usualSeconds)
	}
	return fmt.Sprintf("%s = %d", plainWindow, usualWindow)
}

func modifySettings(table string, settings ...string) string {
	return "ALTER TABLE " + table + " MODIFY SETTING " + strings.Join(settings, ", ")
}

// prepare is the statement after which a table drops repeated inserts, and keeps the others through a power cut.
func (n *node) prepare() string { return modifySettings(n.String(), windowSettings(n.engine), durable) }

// windowsOf returns the window of each of the catalog's tables that stores rows.
func (d dataset) windowsOf(ctx context.Context, c *catalog) (map[tableID]window, error) {
	var defaults map[string]uint64
	windows := map[tableID]window{}
	for id, n := range c.byID {
		if !n.isMergeTree() {
			continue
		}
		if n.isReplicated() && defaults == nil && ownWindow(n.engine, n.definition) == 0 {
			defaults = map[string]uint64{}
			var name proto.ColStr
			var value proto.ColUInt64
			if err := d.query(ctx, `SELECT name, toUInt64OrZero(value) FROM system.replicated_merge_tree_settings WHERE startsWith(name, `+literal(replicatedWindow)+`)`,
				func(i int) { defaults[name.Row(i)] = value[i] }, &name, &value); err != nil {
				return nil, err
			}
		}
		windows[id] = windowIn(n.engine, n.definition, defaults)
	}
	return windows, nil
}

// checkRepeatable refuses to write some tables, unless all that their rows reach would drop a repeat.
func (d dataset) checkRepeatable(c *catalog, windows map[tableID]window, written []*node) error {
	lacksWindow := func(n *node) bool {
		w, stores := windows[n.tableID]
		return stores && (w.parts < leastWindow || w.seconds < leastSeconds)
	}
	reached := c.reached(written)
	for _, n := range reached {
		switch {
		case n.engine == "":
			return ledger.Refusef("rows would reach %s, which is missing, or hidden from this user: make it, grant SHOW TABLES on it, or drop its materialized view", n)
		case n.engine == "MaterializedView" || n.engine == "Null":
		case !n.isMergeTree():
			return ledger.Refusef("rows would reach %s, whose engine %s cannot tell a repeated insert from a new one: "+
				"use a MergeTree engine, or a refreshable view (docs/clickhouse.md, Limits)", n, n.engine)
		case d.replicas != nil && !n.isReplicated():
			return ledger.Refusef("rows would reach %s, of which each replica would get only some: make it with the engine Replicated%s", n, n.engine)
		}
	}
	if !slices.ContainsFunc(reached, lacksWindow) {
		return nil
	}
	var statements []string
	for _, n := range c.reached(c.roots) { // All at once, and not one for each table that gets its first row.
		if statement := n.prepare(); lacksWindow(n) && d.replicas != nil {
			statements = append(statements, d.replicas.spread(statement))
		} else if lacksWindow(n) {
			statements = append(statements, statement)
		}
	}
	return refuseUntil("some tables would count a repeated insert twice", statements)
}

func refuseUntil(why string, statements []string) error {
	return ledger.Refusef("%s. Run this, and then the same command again:\n%s;", why, strings.Join(statements, ";\n"))
}
