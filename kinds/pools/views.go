package pools

import (
	"embed"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"text/template"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/poolstate/curve"
	"github.com/weir-data/weir/pkg/span"
)

// The views read pool state at any block. Each database has its own SQL, and docs/queries.md is the contract.
//
// Most columns of a changeset row are unset, and the last value of one may lie
// millions of rows back. So both databases sort a pool's rows by their shape: a
// bit for each thing that a row tells. A pool has a few dozen shapes at most, and
// its state follows from the last row of each, and from the deltas since.
//
//	  1  liquidity             256  liquidity changes of a base block
//	  2  total supply          512  total supply delta
//	  4  absolute balance0    1024  balance0 delta
//	  8  absolute balance1    2048  balance1 delta
//	 16  price and tick       4096  creation
//	 32  protocol fee
//	 64  LP fee
//	128  reserves

// viewsVersion goes up with every change to either database's views.
const viewsVersion = 2

// The files of a database's folder run in the order of their names. They have text/template's actions
// between [[ and ]], since ClickHouse has a use for braces, and a blank line follows the semicolon that
// ends a statement. Their data is a NUL, which stands for the schema's name: that may hold anything else.
//
//go:embed sql
var sqlFiles embed.FS

var creates = regexp.MustCompile(`(?m)^CREATE OR REPLACE (VIEW|FUNCTION) \x00\.(\w+)(\(.*?\))?`)

// scripts are found by a dialect's name, and hold the text of each file and of each template that one defines.
var scripts = sync.OnceValue(func() map[string]map[string]string {
	all := map[string]map[string]string{}
	folders, _ := sqlFiles.ReadDir("sql") // It is embedded.
	for _, folder := range folders {
		root := template.New("").Delims("[[", "]]").Funcs(template.FuncMap{"tickRatios": curve.TickRatios})
		all[folder.Name()] = map[string]string{}
		for _, t := range template.Must(root.ParseFS(sqlFiles, "sql/"+folder.Name()+"/*.sql")).Templates() {
			var text strings.Builder
			if err := t.Execute(&text, "\x00"); err != nil {
				panic("pools: " + err.Error())
			}
			all[folder.Name()][t.Name()] = strings.TrimSpace(text.String())
		}
	}
	return all
})

func extras(dialect db.Dialect, schemaName string, d ledger.Dataset) (e db.Extras) {
	if !HasState(d) {
		return e
	}
	script, quoted := scripts()[dialect.Name], dialect.Quote(schemaName)
	named := strings.NewReplacer("E'\x00", `E'`+strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(quoted), "\x00", quoted)
	for _, file := range slices.Sorted(maps.Keys(script)) {
		if path.Ext(file) != ".sql" {
			continue
		}
		for statement := range strings.SplitSeq(strings.TrimSuffix(script[file], ";"), ";\n\n") {
			view := db.View{Statement: named.Replace(statement)}
			if match := creates.FindStringSubmatch(statement); match != nil {
				view.Object, view.Name, view.Arguments = match[1], match[2], match[3]
			}
			e.Views = append(e.Views, view)
		}
	}
	if e.Version = viewsVersion; dialect.Name == "postgres" { // ClickHouse has its tables' order.
		e.Indexes = []db.Index{
			{Table: poolstate.ChangesetTable, Name: "_weir_pool_shape_", Definition: `(pool, ` + script["shape"] + `, block_num)`},
			{Table: poolstate.ChangesetTable, Name: "_weir_pool_curve_", Definition: `(pool, block_num) WHERE liquidity_changes[1] IS NOT NULL`},
			{Table: poolstate.ManifestTable, Name: "_weir_base_blocks_", Definition: `(block_num) WHERE detail_level = 'base' AND event_type = 'all'`},
		}
	}
	return e
}

// readBackQuery gives a line about each pool that has rows in some blocks: its first block, its protocol, id and
// tokens, and whether that block created it. Where rows do not name pools, it gives the first block that created one.
func readBackQuery(dialect db.Dialect, schemaName string, d ledger.Dataset, blocks span.Span) string {
	from := func(table string) string {
		return fmt.Sprintf(` FROM %s.%s WHERE _block_number_ >= %d AND _block_number_ < %d`, dialect.Quote(schemaName), table, blocks.Start, blocks.Stop)
	}
	if HasState(d) {
		return `SELECT concat(CAST(min(_block_number_) AS text), ' ', min(protocol), ' ', pool, ' ', min(token0), ' ', min(token1), ' ',
			max(CASE WHEN ` + scripts()[dialect.Name]["is creation"] + ` THEN 'created' ELSE '' END))` + from(poolstate.ChangesetTable) + ` GROUP BY pool`
	}
	return `SELECT CAST(_block_number_ AS text) AS line` + from(d.Layout.Tables[1].Name) +
		` AND event_type IN ('uniswap_v2_pair_created', 'uniswap_v3_pool_created', 'uniswap_v4_initialize') ORDER BY _block_number_ LIMIT 1`
}
