package harness

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	gocmp "github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/testdb"
)

// EachDatabase runs test on an empty PostgreSQL database, and on an empty ClickHouse one.
func EachDatabase(t *testing.T, test func(t *testing.T, dsn string)) {
	t.Helper()
	t.Run("postgres", func(t *testing.T) { test(t, testdb.Postgres(t)) })
	t.Run("clickhouse", func(t *testing.T) { test(t, testdb.ClickHouse(t)) })
}

// IsClickHouse reports whether dsn names a ClickHouse database.
func IsClickHouse(dsn string) bool { return strings.HasPrefix(dsn, "clickhouse:") }

// Query runs a statement in either database, and returns each value as text and NULL as "NULL".
func Query(t testing.TB, dsn, statement string) [][]string {
	t.Helper()
	rows, err := TryQuery(context.Background(), dsn, statement)
	require.NoError(t, err, statement)
	return rows
}

// Value returns the one value that a statement selects.
func Value(t testing.TB, dsn, statement string) string {
	t.Helper()
	rows := Query(t, dsn, statement)
	require.Len(t, rows, 1, statement)
	return rows[0][0]
}

// TryQuery is Query for a statement that may fail, as on a table that is not there yet.
func TryQuery(ctx context.Context, dsn, statement string) ([][]string, error) {
	if IsClickHouse(dsn) {
		return queryClickHouse(ctx, dsn, statement)
	}
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	results, err := conn.PgConn().Exec(ctx, statement).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, err
	}
	var rows [][]string
	for _, values := range results[len(results)-1].Rows {
		row := make([]string, len(values))
		for i, value := range values {
			if row[i] = string(value); value == nil {
				row[i] = "NULL"
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func queryClickHouse(ctx context.Context, dsn, statement string) (rows [][]string, err error) {
	options, err := clickhouse.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	db := clickhouse.OpenDB(options)
	defer func() { _ = db.Close() }()
	if verb := strings.ToUpper(strings.Fields(statement)[0]); !slices.Contains([]string{"SELECT", "WITH", "SHOW"}, verb) {
		_, err := db.ExecContext(ctx, statement)
		return nil, err
	}
	// The server writes the values, so that every type reads as it would in a client.
	lines, err := db.QueryContext(ctx, "SELECT formatRowNoNewline('TSV', *) FROM ("+statement+")")
	if err != nil {
		return nil, err
	}
	defer func() { _ = lines.Close() }()
	for lines.Next() {
		var line sql.NullString
		if err := lines.Scan(&line); err != nil {
			return nil, err
		}
		row := strings.Split(strings.TrimSuffix(line.String, "\n"), "\t")
		for i, field := range row {
			row[i] = unescapeTSV.Replace(field)
		}
		rows = append(rows, row)
	}
	return rows, lines.Err()
}

var unescapeTSV = strings.NewReplacer(`\N`, "NULL", `\\`, `\`, `\t`, "\t", `\n`, "\n", `\r`, "\r", `\0`, "\x00", `\'`, "'", `\b`, "\b", `\f`, "\f")

// Tables is every row of a dataset, as text, sorted within each table.
type Tables map[string][]string

// Dump reads a dataset's tables with a plain SELECT. It leaves out the ledger,
// views, and ClickHouse's version columns, which differ from run to run. An
// empty schema is the DSN's.
func Dump(t testing.TB, dsn, schema string) Tables {
	t.Helper()
	list := fmt.Sprintf(`SELECT tablename, format('SELECT t::text FROM %%I.%%I t', schemaname, tablename)
		FROM pg_tables WHERE schemaname = '%s'`, cmp.Or(schema, "public"))
	if IsClickHouse(dsn) {
		list = fmt.Sprintf(`SELECT name, concat('SELECT * EXCEPT (', if(name = '_blocks_', 'version', '_version_'), ') FROM "', database, '"."', name, '"')
			FROM system.tables WHERE database = if('%[1]s' = '', currentDatabase(), '%[1]s') AND engine LIKE '%%MergeTree'`, schema)
	}
	tables := Tables{}
	for _, table := range Query(t, dsn, list) {
		if strings.HasPrefix(table[0], "_weir_") {
			continue
		}
		rows := []string{}
		for _, row := range Query(t, dsn, table[1]) {
			rows = append(rows, strings.Join(row, "\t"))
		}
		slices.Sort(rows)
		tables[table[0]] = rows
	}
	return tables
}

// RequireSame fails unless both have the same rows, and some.
func RequireSame(t testing.TB, want, got Tables) {
	t.Helper()
	require.NotEmpty(t, want["_blocks_"], "the expected dataset has no block")
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Fatalf("the tables differ (-want +got):\n%.4000s", diff)
	}
}
