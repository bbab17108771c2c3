package sqltest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir-data/weir/dev/harness"
)

// Each text goes every way that a value can: alone and among many, in an insert, an upsert and an update.
func TestTextsGiveTheValuesThatUpstreamStores(t *testing.T) {
	t.Parallel()
	cases := []struct{ column, text, want string }{
		{"text", "NULL", `"NULL"`},
		{"text", "", `""`},
		{"text", "'quoted'", `"'quoted'"`},
		{"text", "a\x00b", `"ab"`},
		{"text", `'); DROP TABLE t0; --\N`, `"'); DROP TABLE t0; --\\N"`},
		{"varchar(3)", "🦄é1", `"🦄é1"`},
		{"boolean", "true", "true"},
		{"boolean", "false", "false"},
		{"boolean", "off", "false"},
		{"timestamp", "1700000000", `"2023-11-14T22:13:20"`},
		{"timestamp", "0", `"1970-01-01T00:00:00"`},
		{"timestamp", "2023-11-14T22:13:20.5Z", `"2023-11-14T22:13:20.5"`},
		{"timestamptz", "1700000000", `"2023-11-14T22:13:20+00:00"`},
		{"timestamptz", "2023-11-14 22:13:20", `"2023-11-14T22:13:20+00:00"`},
		{"date", "20231114", `"1970-08-23"`},
		{"date", "1999-12-31", `"1999-12-31"`},
		{"bytea", `\xdead`, `"\\xdead"`},
		{"bytea", "dead", `"\\x64656164"`},
		{"smallint", "-32768", "-32768"},
		{"integer", "1.5", "2"},
		{"integer", "-2.5", "-3"},
		{"integer", "NULL", "null"},
		{"bigint", "'9223372036854775807'", "9223372036854775807"},
		{"numeric", "-0.0100", "-0.0100"},
		{"numeric", "0.00", "0.00"},
		{"numeric", "1e3", "1000"},
		{"numeric(78, 0)", strings.Repeat("9", 78), strings.Repeat("9", 78)},
		{"numeric(5, 2)", "1.005", "1.01"},
		{"real", "0.1", "0.1"},
		{"double precision", "-0.30000000000000004", "-0.30000000000000004"},
		{"char(3)", "'a'", `"a  "`},
		{"uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`},
		{"jsonb", `'{"it''s":[1]}'`, `{"it's": [1]}`},
		{"jsonb", "NULL", "null"},
		{"mood", "'sad'", `"sad"`},
		{"text[]", `'{a,"b c",NULL}'`, `["a","b c",null]`},
		{"positive", "7", "7"},
	}
	const many = 20
	script := `CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);`
	var together, alone []change
	for i, c := range cases {
		table, fields := fmt.Sprint("t", i), texts{"v": c.text}
		script += fmt.Sprintf(`CREATE TABLE %s (id text PRIMARY KEY, v %s, omitted int DEFAULT 7);`, table, c.column)
		ways := func(id string) []change {
			return []change{create(table, "a"+id, fields), upsert(table, "b"+id, fields), create(table, "c"+id, nil), update(table, "c"+id, fields)}
		}
		for id := range many {
			together = append(together, ways(fmt.Sprint(id))...)
		}
		alone = append(alone, ways("")...)
	}
	r := newRig(t, script, together)
	r.sql(`ALTER DATABASE ` + r.value(`SELECT current_database()`) + ` SET TimeZone = 'Asia/Tokyo'`)
	r.run("setup")
	cmd := harness.Command(t, r.args("sink")...)
	cmd.Env = append(cmd.Env, "TZ=America/Lima")
	p := harness.StartCommand(t, cmd)
	r.awaitHead(p)
	r.push(alone)
	r.awaitHead(p)

	assert.NotContains(t, p.Stderr(), "one by one")
	for i, c := range cases {
		got := r.sql(fmt.Sprintf(`SET TimeZone = 'UTC'; SELECT coalesce(to_json(v)::text, 'null'), omitted, count(*) FROM t%d GROUP BY 1, 2`, i))
		assert.Equal(t, [][]string{{c.want, "7", fmt.Sprint(3 * (many + 1))}}, got, "%q as %s", c.text, c.column)
	}
}
