package clickhouse

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

const (
	// ownPrefix begins the name of each table, constraint and index that is Weir's own.
	ownPrefix   = "_weir_"
	ledgerTable = ownPrefix + "ledger_"
	rangesView  = ownPrefix + "ranges_"
	leaseColumn = "_lease_"
	// viewComment tells Weir's views from somebody else's of the same name.
	viewComment = db.Signature + ": the latest row for each key"

	// By default ClickHouse syncs nothing, and a record could outlive its rows in a power cut.
	durable = "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1"
)

func ddl(database string, d ledger.Dataset, extras db.Extras) ([]string, error) {
	layout := d.Layout
	if err := layout.CheckClickHouse(); err != nil {
		return nil, err
	}
	statements := []string{createDatabase(database)}
	for _, table := range layout.Tables {
		statements = append(statements, createTable(database, table))
		if hasView(table) {
			statements = append(statements, createView("VIEW IF NOT EXISTS", database, layout, table))
		}
	}
	if len(extras.Views) > 0 {
		statements = slices.Concat(statements, []string{createLedger(database), createNotes(database)}, viewStatements(extras))
	}
	return statements, nil
}

func createDatabase(database string) string {
	return "CREATE DATABASE IF NOT EXISTS " + quoteName(database)
}

// createLedger's merges leave each slot's last row, which keeps the table small.
func createLedger(database string) string {
	return fmt.Sprintf(`CREATE TABLE IF NOT EXISTS %s (
		slot UInt32, %s UInt64, step UInt64, record String,
		CONSTRAINT %s CHECK 1, CONSTRAINT %s CHECK 1)
		ENGINE = ReplacingMergeTree ORDER BY slot SETTINGS %s, old_parts_lifetime = 10`,
		qualified(database, ledgerTable), leaseColumn, lockGuard.name(0), fenceGuard.name(0), durable)
}

// createRangesView is decodeState in SQL, for readers who want whole blocks only.
func createRangesView(database string) string {
	return `CREATE VIEW IF NOT EXISTS ` + qualified(database, rangesView) + ` AS
SELECT JSONExtractUInt(latest, 'start') AS start, JSONExtractUInt(latest, 'next_block') AS stop,
    least(stop, JSONExtractUInt(latest, 'reversible_from')) AS final_stop
FROM (
    WITH groupArray((slot, _lease_, record)) AS slots,
        arrayFirst(s -> s.1 = 0, slots).3 AS snapshot,
        JSONExtract(snapshot, 'leases', 'Map(String, Tuple(id UInt64, slot UInt32))') AS leases
    SELECT arrayMap(written -> coalesce(
        nullIf(arrayFirst(s -> s.1 > 0 AND (s.2, s.1) = leases[toString(JSONExtractUInt(written, 'start'))], slots).3, ''), written),
        JSONExtractArrayRaw(snapshot, 'ranges')) AS records
    FROM (SELECT slot, _lease_, record FROM ` + qualified(database, ledgerTable) + ` ORDER BY slot, _lease_ DESC, step DESC LIMIT 1 BY slot)
)
ARRAY JOIN records AS latest
WHERE start < stop`
}

// storedColumns are those of a chunk, and then the lease's.
func storedColumns(table schema.Table) []schema.SQLColumn {
	return append(table.ClickHouseColumns(), schema.SQLColumn{Name: leaseColumn, Type: "UInt64"})
}

func createTable(database string, table schema.Table) string {
	order := sortingKey(table)
	var elements []string
	for _, column := range table.ClickHouseColumns() {
		elements = append(elements, quoteName(column.Name)+" "+column.Type)
	}
	if table.Upstream { // An upgrade has added it to those that were adopted. Its version comes before the column of deletion.
		elements = slices.Insert(elements, 2, quoteName(schema.VersionColumn)+" Int64 DEFAULT toInt64("+schema.BlockNumberColumn+")")
	}
	elements = append(elements, quoteName(leaseColumn)+" UInt64 MATERIALIZED 0")
	for _, index := range indexes(table, order) {
		elements = append(elements, fmt.Sprintf("INDEX %s %s TYPE %s GRANULARITY %d",
			quoteName(index.Name), expression(index.Term), index.Type, index.Granularity))
	}
	elements = append(elements, "CONSTRAINT "+fenceGuard.name(0)+" CHECK 1")

	engine := []string{schema.VersionColumn, schema.DeletedColumn}
	if table.Name == schema.BlocksTable {
		engine = []string{"version", "deleted"}
	}
	settings := durable + ", " + strings.Join(undoSettings, ", ") + ", allow_experimental_replacing_merge_with_cleanup = 1, allow_nullable_key = 1"
	if slices.ContainsFunc(order, func(t schema.Term) bool { return t.Descending }) {
		settings += ", allow_experimental_reverse_key = 1"
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (\n    %s\n)\nENGINE = ReplacingMergeTree(%s)\nPARTITION BY (%s)\n%sORDER BY (%s)\nSETTINGS %s",
		qualified(database, table.Name), strings.Join(elements, ",\n    "), list(engine, quoteName),
		list(partitionKey(table), expression), primaryKeyClause(table, order), list(order, sortExpression), settings)
}

// sortingKey always includes what identifies a row. A merge would otherwise keep
// one row of several, and an undo could not bring the others back.
func sortingKey(table schema.Table) []schema.Term {
	if table.Name == schema.BlocksTable {
		return terms(table.PrimaryKey...)
	}
	leading := table.ClickHouse.OrderBy
	if table.Replaces() {
		return distinct(leading)
	}
	if len(leading) == 0 {
		leading = terms(table.PrimaryKey...)
	}
	return distinct(leading, terms(schema.BlockNumberColumn, schema.RowIDColumn))
}

// primaryKeyClause indexes the table's own key if that leads the order, and else the whole order.
func primaryKeyClause(table schema.Table, order []schema.Term) string {
	key := terms(table.PrimaryKey...)
	if len(key) == 0 && len(table.ClickHouse.OrderBy) == 0 {
		key = terms(schema.BlockNumberColumn)
	}
	if len(key) == 0 || len(key) > len(order) || !slices.Equal(key, order[:len(key)]) {
		return ""
	}
	return "PRIMARY KEY (" + list(key, expression) + ")\n"
}

func partitionKey(table schema.Table) []schema.Term {
	month := schema.Term{Column: schema.BlockTimestampColumn, Function: "toYYYYMM"}
	if table.Name == schema.BlocksTable {
		month.Column = "timestamp"
	}
	declared := table.ClickHouse.PartitionBy
	if slices.ContainsFunc(declared, func(t schema.Term) bool { return t.Column == month.Column }) {
		return distinct(declared)
	}
	return distinct([]schema.Term{month}, declared)
}

// indexes adds one on the block number, which undo needs, unless the order begins with it.
func indexes(table schema.Table, order []schema.Term) []schema.Index {
	block := schema.Term{Column: table.BlockColumn()}
	if order[0] == block {
		return table.ClickHouse.Indexes
	}
	return append(slices.Clone(table.ClickHouse.Indexes), schema.Index{Name: ownPrefix + "block_", Term: block, Type: "minmax", Granularity: 1})
}

func hasView(table schema.Table) bool { return len(table.ClickHouse.OrderBy) > 0 && !table.Upstream }

func viewName(layout schema.Layout, table schema.Table) string {
	name := table.Name + "_latest"
	for {
		if _, taken := layout.Table(name); !taken {
			return name
		}
		name += "_"
	}
}

// createView uses a window and not LIMIT BY, because the server pushes a filter on the key below it.
func createView(kind, database string, layout schema.Layout, table schema.Table) string {
	return fmt.Sprintf("CREATE %s %s AS (\n    SELECT * FROM %s\n    QUALIFY row_number() OVER (PARTITION BY %s ORDER BY %s DESC, %s DESC) = 1\n) COMMENT %s",
		kind, qualified(database, viewName(layout, table)), qualified(database, table.Name),
		list(distinct(table.ClickHouse.OrderBy), expression), quoteName(schema.BlockNumberColumn), quoteName(schema.RowIDColumn), literal(viewComment))
}

func terms(columns ...string) []schema.Term {
	all := make([]schema.Term, len(columns))
	for i, column := range columns {
		all[i].Column = column
	}
	return all
}

// distinct joins lists of terms and leaves out repeats, which ClickHouse refuses in a key.
func distinct(lists ...[]schema.Term) (all []schema.Term) {
	for _, term := range slices.Concat(lists...) {
		if !slices.ContainsFunc(all, func(t schema.Term) bool { return t.Column == term.Column && t.Function == term.Function }) {
			all = append(all, term)
		}
	}
	return all
}

func expression(term schema.Term) string {
	if term.Function == "" {
		return quoteName(term.Column)
	}
	return term.Function + "(" + quoteName(term.Column) + ")"
}

func sortExpression(term schema.Term) string {
	if term.Descending {
		return expression(term) + " DESC"
	}
	return expression(term)
}
