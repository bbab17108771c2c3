package enginetest_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
)

// requireSameInBoth compares every value of every row, before and after ClickHouse has merged its parts.
func requireSameInBoth(t *testing.T, postgres, clickHouse string) {
	t.Helper()
	tables := slices.Collect(maps.Keys(harness.Dump(t, postgres, "")))
	want := readAlike(t, postgres, tables)
	harness.RequireSame(t, want, readAlike(t, clickHouse, tables))
	for _, table := range tables {
		harness.Query(t, clickHouse, "OPTIMIZE TABLE "+table+" FINAL")
	}
	harness.RequireSame(t, want, readAlike(t, clickHouse, tables))
}

// readAlike reads with a plain SELECT, and gives each row as text that does not depend on the database.
func readAlike(t *testing.T, dsn string, tables []string) harness.Tables {
	read := harness.Tables{}
	for _, table := range tables {
		query := "SELECT to_json(t) FROM " + table + " t"
		if harness.IsClickHouse(dsn) {
			columns := `* EXCEPT '^_?(version|deleted|row_id)_?$'`
			if table == "block_digest_event_manifest" {
				columns += ` REPLACE ('\\x' || lower(hex(ordinal_bitmap)) AS ordinal_bitmap, '\\x' || lower(hex(index_bitmap)) AS index_bitmap)`
			}
			query = "SELECT formatRowNoNewline('JSONEachRow', *) FROM (SELECT " + columns + " FROM " + table + ")"
		}
		for _, line := range harness.Query(t, dsn, query) {
			var row map[string]any
			decoder := json.NewDecoder(strings.NewReader(line[0]))
			decoder.UseNumber()
			require.NoError(t, decoder.Decode(&row))
			read[table] = append(read[table], flatten(row))
		}
		slices.Sort(read[table])
	}
	return read
}

var wholeSecond = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.0+)?$`)

// flatten lists a row's values under the names that ClickHouse gives them: a struct is an array for each member.
func flatten(row map[string]any) string {
	var values []string
	var add func(name string, index int, value any)
	add = func(name string, index int, value any) {
		switch value := value.(type) {
		case nil:
		case []any:
			for i, element := range value {
				add(name, i, element)
			}
		case map[string]any:
			for member, v := range value {
				add(name+"."+member, index, v)
			}
		default:
			values = append(values, fmt.Sprintf("%s[%d]=%s", name, index, wholeSecond.ReplaceAllString(fmt.Sprint(value), "$1 $2")))
		}
	}
	for name, value := range row {
		add(name, 0, value)
	}
	slices.Sort(values)
	return strings.Join(values, " ")
}
