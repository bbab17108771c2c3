package sqltest

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/dbchanges"
	"github.com/weir-data/weir/dev/testdb"
)

// reference runs one plain statement for each change, with its values pasted in. It
// keeps one transaction open, with a savepoint before each block, so that a reorg is a rollback.
type reference struct {
	t    *testing.T
	conn *pgx.Conn
	// types and keys are by table.
	types map[string]map[string]string
	keys  map[string][]string
	// blocks counts those applied.
	blocks int
}

func connect(t *testing.T, dsn string) *pgx.Conn {
	conn, err := pgx.Connect(t.Context(), dsn+"&default_query_exec_mode=simple_protocol&search_path=s")
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func newReference(t *testing.T, script string) *reference {
	ref := &reference{t: t, conn: connect(t, testdb.Postgres(t)), types: map[string]map[string]string{}, keys: map[string][]string{}}
	ref.exec(`CREATE SCHEMA s; ` + script)
	rows, _ := ref.conn.Query(t.Context(), `SELECT table_name, column_name, data_type, EXISTS (
			SELECT FROM information_schema.table_constraints JOIN information_schema.key_column_usage k USING (table_schema, table_name, constraint_name)
			WHERE constraint_type = 'PRIMARY KEY' AND (table_schema, table_name, k.column_name) = ('s', c.table_name, c.column_name))
		FROM information_schema.columns c WHERE table_schema = 's' ORDER BY ordinal_position`)
	var table, column, dataType string
	var inKey bool
	_, err := pgx.ForEachRow(rows, []any{&table, &column, &dataType, &inKey}, func() error {
		if ref.types[table] == nil {
			ref.types[table] = map[string]string{}
		}
		if ref.types[table][column] = dataType; inKey {
			ref.keys[table] = append(ref.keys[table], column)
		}
		return nil
	})
	require.NoError(t, err)
	ref.exec(`BEGIN`)
	return ref
}

func (ref *reference) exec(sql string) {
	_, err := ref.conn.Exec(ref.t.Context(), sql)
	require.NoError(ref.t, err, sql)
}

// block applies what next gives, and returns the changes that the database took. If that
// leaves a deferred constraint broken, it begins again.
func (ref *reference) block(tries int, next func() change) (taken []change) {
	ref.blocks++
	ref.exec(fmt.Sprint(`SAVEPOINT block_`, ref.blocks))
	for {
		for range tries {
			if c := next(); ref.try(ref.statement(c)) {
				taken = append(taken, c)
			}
		}
		if ref.try(`SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED`) {
			return taken
		}
		ref.exec(fmt.Sprint(`ROLLBACK TO block_`, ref.blocks))
		taken, tries = nil, tries*9/10
	}
}

func (ref *reference) try(sql string) bool {
	if _, err := ref.conn.Exec(ref.t.Context(), `SAVEPOINT change; `+sql+`; RELEASE change`); err != nil {
		require.NotContains(ref.t, err.Error(), "SQLSTATE 42", sql) // The test's own SQL must be right.
		ref.exec(`ROLLBACK TO change; RELEASE change`)
		return false
	}
	return true
}

func (ref *reference) undo(depth int) {
	ref.blocks -= depth
	ref.exec(fmt.Sprintf(`ROLLBACK TO block_%[1]d; RELEASE block_%[1]d`, ref.blocks+1))
}

var digits = regexp.MustCompile(`^\d+$`)

func (ref *reference) constant(table, column, text string) string {
	switch dataType := ref.types[table][column]; {
	case strings.HasPrefix(dataType, "timestamp") && digits.MatchString(text):
		return "to_timestamp(" + text + ")"
	case strings.HasPrefix(dataType, "timestamp"), slices.Contains([]string{"text", "character varying", "boolean", "bytea"}, dataType):
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return text
}

func (ref *reference) statement(c change) string {
	key := c.Keys
	if key == nil && len(ref.keys[c.Table]) == 1 {
		key = texts{ref.keys[c.Table][0]: c.PK}
	}
	inserted := texts{}
	var assignments, filter []string
	for _, name := range slices.Sorted(maps.Keys(c.Fields)) {
		op, column := dbchanges.SplitField(name)
		stored, value := "t."+column, ref.constant(c.Table, column, c.Fields[name])
		if _, inKey := key[column]; inKey && c.Op != dbchanges.Update {
			continue
		}
		if inserted[column] = value; c.Op == dbchanges.Upsert {
			value = "excluded." + column
		}
		assignments = append(assignments, column+" = "+fmt.Sprintf(map[string]string{
			"":            "%[2]s",
			"add":         "coalesce(%s::numeric, 0) + (%s)::numeric",
			"max":         "greatest(%s::numeric, (%s)::numeric)",
			"min":         "least(%s::numeric, (%s)::numeric)",
			"set_if_null": "coalesce(%s, %s)",
		}[op], stored, value))
	}
	for _, column := range slices.Sorted(maps.Keys(key)) {
		inserted[column] = ref.constant(c.Table, column, key[column])
		if filter = append(filter, column+" = "+inserted[column]); c.Op == dbchanges.Upsert {
			assignments = append(assignments, column+" = excluded."+column)
		}
	}
	var values []string
	columns := slices.Sorted(maps.Keys(inserted))
	for _, column := range columns {
		values = append(values, inserted[column])
	}
	join := func(items []string) string { return strings.Join(items, ", ") }
	insert := fmt.Sprintf("INSERT INTO %s AS t (%s) VALUES (%s)", c.Table, join(columns), join(values))
	switch where := strings.Join(filter, " AND "); c.Op {
	case dbchanges.Create:
		return insert
	case dbchanges.Upsert:
		return fmt.Sprintf("%s ON CONFLICT (%s) DO UPDATE SET %s", insert, join(ref.keys[c.Table]), join(assignments))
	case dbchanges.Update:
		return fmt.Sprintf("UPDATE %s t SET %s WHERE %s", c.Table, join(assignments), where)
	default:
		return fmt.Sprintf("DELETE FROM %s WHERE %s", c.Table, where)
	}
}

// dump reads every table of schema s but Weir's own.
func dump(t *testing.T, conn *pgx.Conn) map[string][]string {
	t.Helper()
	strings := func(query string) []string {
		rows, _ := conn.Query(t.Context(), query)
		values, err := pgx.CollectRows(rows, pgx.RowTo[string])
		require.NoError(t, err)
		return values
	}
	tables := map[string][]string{}
	for _, table := range strings(`SELECT tablename FROM pg_tables WHERE schemaname = 's' AND NOT starts_with(tablename, '_')`) {
		tables[table] = strings(`SELECT (t.*)::text FROM ` + table + ` t ORDER BY 1`)
	}
	return tables
}
