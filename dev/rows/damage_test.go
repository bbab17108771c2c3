package rows

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/internal/prototest"
)

const damagedBlocks = 90

func TestVerifyNamesRandomDamageAndRepairMendsIt(t *testing.T) {
	for seed := range (*seeds + 7) / 8 {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), annotated: seed&1 == 0}
			root := prototest.Message(t, g.file(), "Out")
			payloads := make([][]byte, damagedBlocks)
			for i := range payloads {
				for range pick(g, 0, 2, 2, 3) {
					payloads[i] = appendField(payloads[i], 1, g.message(root.Fields().Get(0).Message(), 2))
				}
			}
			source := serve(t, root, payloads...)
			harness.EachDatabase(t, func(t *testing.T, dsn string) {
				harness.Run(t, source.sink(dsn, fmt.Sprint(damagedBlocks), "--apply-constraints", "manual")...)
				sound := harness.Dump(t, dsn, "")
				require.Contains(t, harness.Run(t, "verify", "--dsn", dsn, "-e", source.endpoint), "compared 90 blocks with the source: 0 findings")

				v := vandal{t: t, generator: g, dsn: dsn, want: map[int][]string{}}
				v.changeValues()
				v.spoilRows()
				v.requireFoundAndMended(source, sound)

				v.want = map[int][]string{}
				for _, block := range v.blocksOf("M1", "true") {
					v.want[block] = []string{"M1"}
				}
				v.run("TRUNCATE TABLE M1")
				v.requireFoundAndMended(source, sound, "--damaged-only")
			})
		})
	}
}

// vandal damages each block at most once, and notes the tables that verify must name for it.
type vandal struct {
	t *testing.T
	*generator
	dsn  string
	want map[int][]string
}

func (v vandal) run(format string, args ...any) [][]string {
	statement := fmt.Sprintf(format, args...)
	if harness.IsClickHouse(v.dsn) && strings.HasPrefix(statement, "ALTER") {
		statement += " SETTINGS mutations_sync = 1"
	}
	return harness.Query(v.t, v.dsn, statement)
}

func (v vandal) blocksOf(table, condition string) (free []int) {
	for _, row := range v.run("SELECT DISTINCT _block_number_ FROM %s WHERE %s ORDER BY 1", table, condition) {
		if block, _ := strconv.Atoi(row[0]); v.want[block] == nil {
			free = append(free, block)
		}
	}
	return free
}

func (v vandal) choose(table, condition string, named ...string) int {
	block := pick(v.generator, v.blocksOf(table, condition)...)
	v.want[block] = named
	return block
}

// changeValues changes one column of each type that the tables have.
func (v vandal) changeValues() {
	columns := `SELECT attrelid::regclass, attname, format_type(atttypid, NULL) FROM pg_attribute
		WHERE attrelid IN ('M0'::regclass, 'M1'::regclass, 'M2'::regclass) AND attnum > 1 ORDER BY attrelid::regclass::text, attnum`
	change, text, update := changeInPostgres, "%s::text IS DISTINCT FROM (%s)::text", "UPDATE %s SET %s = %s WHERE _block_number_ = %d"
	if harness.IsClickHouse(v.dsn) {
		columns = `SELECT table, name, type FROM system.columns WHERE database = currentDatabase() AND table IN ('M0', 'M1', 'M2')
			AND NOT is_in_sorting_key AND NOT is_in_partition_key AND name NOT IN ('_lease_', '_version_', '_deleted_') ORDER BY table, position`
		change, text, update = changeInClickHouse, "toString([%s]) != toString([%s])", "ALTER TABLE %s UPDATE %s = %s WHERE _block_number_ = %d"
	}
	all, changed := v.run("%s", columns), map[string]bool{}
	v.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	for _, c := range all {
		table, column, kind := strings.ToUpper(c[0]), `"`+c[1]+`"`, c[2]
		value := change(column, kind)
		if differs := fmt.Sprintf(text, column, value); !changed[kind] && len(changed) < 35 && len(v.blocksOf(table, differs)) > 0 {
			v.run(update, table, column, value, v.choose(table, differs, table))
			changed[kind] = true
		}
	}
	require.GreaterOrEqual(v.t, len(changed), 10)
	v.t.Log(slices.Sorted(maps.Keys(changed)))
}

func changeInPostgres(value, kind string) string {
	if element, isArray := strings.CutSuffix(kind, "[]"); isArray {
		return fmt.Sprintf("CASE cardinality(%s) WHEN 0 THEN %[1]s ELSE %[1]s[:cardinality(%[1]s) - 1] || (%s) END",
			value, changeInPostgres(fmt.Sprintf("%s[cardinality(%[1]s)]", value), element))
	}
	return fmt.Sprintf(map[string]string{
		"boolean": "NOT %s", "integer": "%s # 1", "bigint": "%s # 1", "text": "%s || ' '", "bytea": `%s || '\x00'::bytea`,
		"numeric":                     "CASE %s WHEN 1 THEN 10000 ELSE 1.0 END",
		"double precision":            "CASE WHEN %s = 0 THEN 'NaN'::float8 ELSE -%[1]s END",
		"timestamp without time zone": "%s + interval '1 microsecond'",
		"jsonb":                       `regexp_replace(%s::text, '"(,|})', ' "\1')::jsonb`,
	}[kind], value)
}

func changeInClickHouse(value, kind string) string {
	name, inner, _ := strings.Cut(strings.TrimSuffix(kind, ")"), "(")
	switch name {
	case "Array":
		element := fmt.Sprint("e", len(kind))
		return fmt.Sprintf("arrayMap(%s -> %s, %s)", element, changeInClickHouse(element, inner), value)
	case "Nullable":
		return fmt.Sprintf("if(%s IS NULL, defaultValueOfTypeName('%s'), NULL)", value, strings.ReplaceAll(inner, "'", "''"))
	case "String":
		return fmt.Sprintf("concat(%s, ' ')", value)
	case "DateTime64":
		return fmt.Sprintf("addMicroseconds(%s, 1)", value)
	}
	return fmt.Sprintf("CAST(if(toString(%s) IN ('1', 'true'), '0', '1'), '%s')", value, kind)
}

func (v vandal) spoilRows() {
	first, one := "ctid IN (SELECT ctid FROM M0 WHERE _block_number_ = %d LIMIT 1)", "*"
	if harness.IsClickHouse(v.dsn) {
		// The engine would take an exact copy for the same row.
		first, one = "_block_number_ = %d AND _row_id_ = 0", "* REPLACE (_row_id_ + 100 AS _row_id_)"
	}
	remove := func(block int) { v.run("DELETE FROM M0 WHERE "+first, block) }
	double := func(block int) {
		v.run("INSERT INTO M0 SELECT %s FROM M0 WHERE _block_number_ = %d LIMIT 1", one, block)
	}
	remove(v.choose("M0", "true", "M0"))
	double(v.choose("M0", "true", "M0"))
	both := v.choose("M0", "true", "M0")
	remove(both)
	double(both)
	v.run("DELETE FROM _blocks_ WHERE number = %d", v.choose("M0", "true", "_blocks_"))

	// One block goes from every table that the module fills, and another from Weir's own too.
	for _, own := range []bool{false, true} {
		block := v.choose("M0", "true", "every")
		v.run("DELETE FROM _blocks_ WHERE number = %d", block)
		for table := range harness.Dump(v.t, v.dsn, "") {
			if table != "_blocks_" {
				v.run(`DELETE FROM "%s" WHERE _block_number_ = %d`, table, block)
			}
		}
		if own {
			v.run("DELETE FROM _weir_checksums_ WHERE _block_number_ = %d", block)
			// The empty blocks just before it can no longer be told from it.
			for n := block; n == block || n >= 0 && v.want[n] == nil && len(v.run("SELECT 1 FROM _blocks_ WHERE number = %d", n)) == 0; n-- {
				v.want[n] = []string{"_weir_checksums_"}
			}
		}
	}
}

var finding = regexp.MustCompile(`(?m)^blocks? (\d+)-?(\d*): (?:table|missing from) (\w+)`)

func (v vandal) requireFoundAndMended(source served, sound harness.Tables, flags ...string) {
	verify := harness.Start(v.t, "verify", "--dsn", v.dsn)
	verify.Fails()
	var want, got []string
	for block, tables := range v.want {
		for _, table := range tables {
			want = append(want, fmt.Sprint(block, " ", strings.ToLower(table)))
		}
	}
	for _, found := range finding.FindAllStringSubmatch(verify.Stdout(), -1) {
		first, _ := strconv.Atoi(found[1])
		last, _ := strconv.Atoi(found[2])
		for block := first; block <= max(first, last); block++ {
			got = append(got, fmt.Sprint(block, " ", strings.ToLower(found[3])))
		}
	}
	require.ElementsMatch(v.t, want, got, verify.Stdout())

	harness.Run(v.t, append([]string{"verify", "--dsn", v.dsn, "-e", source.endpoint, "--repair"}, flags...)...)
	harness.RequireSame(v.t, sound, harness.Dump(v.t, v.dsn, ""))
	require.Contains(v.t, harness.Run(v.t, "verify", "--dsn", v.dsn), ": 0 findings.")
}
