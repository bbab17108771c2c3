package pools

import (
	"embed"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"text/template"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/poolstate/curve"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// The views read pool state at any block. Each database has its own SQL, and docs/queries.md is the contract.
//
// Most columns of a changeset row are unset, and the last value of one may lie
// millions of rows back. So both databases sort a pool's rows by their shape: a
// bit for each thing that a row tells. A pool has a few dozen shapes at most, and
// its state follows from the last row of each, and from the deltas since. A
// snapshot is like one more row, which sets everything.
//
//	  1  liquidity             256  liquidity changes of a base block
//	  2  total supply          512  total supply delta
//	  4  absolute balance0    1024  balance0 delta
//	  8  absolute balance1    2048  balance1 delta
//	 16  price and tick       4096  creation
//	 32  protocol fee         8192  parameters, in ClickHouse alone
//	 64  LP fee
//	128  reserves

// viewsVersion goes up with every change to either database's views.
const viewsVersion = 2

// The files of a database's folder run in the order of their names. They have text/template's actions
// between [[ and ]], since ClickHouse has a use for braces, and a blank line follows the semicolon that
// ends a statement. Their data is a variant.
//
//go:embed sql
var sqlFiles embed.FS

// variant says which views a dataset gets.
type variant struct {
	// Swaps is set if it has the event tables. OldSwaps is set too if the first release
	// began it, whose changeset lacks the liquidity that those have.
	Swaps, OldSwaps bool
}

// String is a NUL, which stands for the schema's name: that may hold anything else.
func (variant) String() string { return "\x00" }

var (
	swapTables = []string{"uniswap_v2_swap", "uniswap_v3_swap", "uniswap_v4_swap"}
	creates    = regexp.MustCompile(`(?m)^CREATE (?:OR REPLACE )?(TABLE|VIEW|FUNCTION) (?:IF NOT EXISTS )?\x00\.(\w+)(\(.*?\))?`)
)

// scripts are found by a dialect's name.
var scripts = sync.OnceValue(func() map[string]*template.Template {
	all := map[string]*template.Template{}
	folders, _ := sqlFiles.ReadDir("sql") // It is embedded.
	for _, folder := range folders {
		root := template.New("").Delims("[[", "]]").Funcs(template.FuncMap{"tickRatios": curve.TickRatios, "swapTables": func() []string { return swapTables }})
		all[folder.Name()] = template.Must(root.ParseFS(sqlFiles, "sql/"+folder.Name()+"/*.sql"))
	}
	return all
})

// script returns the text of one of a database's files, or of a template that one defines.
func script(dialect db.Dialect, name string, v variant) string {
	var text strings.Builder
	if err := scripts()[dialect.Name].ExecuteTemplate(&text, name, v); err != nil {
		panic("pools: " + err.Error())
	}
	return strings.TrimSpace(text.String())
}

func extras(dialect db.Dialect, schemaName string, d ledger.Dataset) (e db.Extras) {
	if !HasState(d) {
		return e
	}
	module, _ := moduleOf(d)
	v := variant{Swaps: module == poolstate.EventsOut}
	v.OldSwaps = v.Swaps && d.LayoutRules <= schema.FirstRules

	quoted := dialect.Quote(schemaName)
	named := strings.NewReplacer("E'\x00", `E'`+strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(quoted), "\x00", quoted)
	files, _ := sqlFiles.ReadDir("sql/" + dialect.Name)
	for _, file := range files {
		for statement := range strings.SplitSeq(strings.TrimSuffix(script(dialect, file.Name(), v), ";"), ";\n\n") {
			switch match, statement := creates.FindStringSubmatch(statement), named.Replace(statement); {
			case match == nil:
				e.Views = append(e.Views, db.View{Statement: statement})
			case match[1] == "TABLE":
				e.Tables = append(e.Tables, db.Table{Name: match[2], Statement: statement})
			default:
				e.Views = append(e.Views, db.View{Object: match[1], Name: match[2], Arguments: match[3], Statement: statement})
			}
		}
	}
	if e.Version = viewsVersion; dialect.Name == "postgres" { // ClickHouse has its tables' order.
		e.Indexes = postgresIndexes(script(dialect, "shape", v), v)
	}
	return e
}

func postgresIndexes(shape string, v variant) []db.Index {
	indexes := []db.Index{
		{Table: poolstate.ChangesetTable, Name: "_weir_pool_shape_", Definition: `(pool, ` + shape + `, block_num)`},
		{Table: poolstate.ChangesetTable, Name: "_weir_pool_curve_", Definition: `(pool, block_num) WHERE liquidity_changes[1] IS NOT NULL`},
		{Table: poolstate.ChangesetTable, Name: "_weir_pool_candles_", Definition: `(pool, _block_timestamp_) WHERE swap_count > 0`},
		{Table: poolstate.ManifestTable, Name: "_weir_base_blocks_", Definition: `(block_num) WHERE detail_level = 'base' AND event_type = 'all'`},
	}
	if v.Swaps {
		for _, table := range swapTables {
			indexes = append(indexes, db.Index{Table: table, Name: "_weir_" + table + "_pool_", Definition: `(pool, _block_number_)`})
		}
	}
	return indexes
}

// readBackQuery gives a line about each pool that has rows in some blocks: its first block, its parameters or a dash, its
// protocol, id and tokens, and whether that block created it. Where rows do not name pools, it gives the first block that created one.
func readBackQuery(dialect db.Dialect, schemaName string, d ledger.Dataset, blocks span.Span) string {
	from := func(table string) string {
		return fmt.Sprintf(` FROM %s.%s WHERE _block_number_ >= %d AND _block_number_ < %d`, dialect.Quote(schemaName), table, blocks.Start, blocks.Stop)
	}
	if HasState(d) {
		return `SELECT concat(CAST(min(_block_number_) AS text), ' ', coalesce(max(` + script(dialect, "parameters", variant{}) + `), '-'), ' ',
			min(protocol), ' ', pool, ' ', min(token0), ' ', min(token1), ' ',
			max(CASE WHEN ` + script(dialect, "is creation", variant{}) + ` THEN 'created' ELSE '' END))` + from(poolstate.ChangesetTable) + ` GROUP BY pool`
	}
	return `SELECT CAST(_block_number_ AS text) AS line` + from(d.Layout.Tables[1].Name) +
		` AND event_type IN ('uniswap_v2_pair_created', 'uniswap_v3_pool_created', 'uniswap_v4_initialize') ORDER BY _block_number_ LIMIT 1`
}
