package sqltest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/weir-data/weir/dev/dbchanges"
)

// feature is some tables, and the changes that a module may send them. Many of those are not valid.
type feature struct {
	sql     string
	targets []target
	// cascades says that only a role which may set session_replication_role can undo it.
	cascades bool
}

type target struct {
	table       string
	key, fields map[string]values
	// computed are the fields that take add, max and min.
	computed []string
	// keyless tables only get creates.
	keyless bool
}

type values []string

func upTo(n int) (numbers values) {
	for i := range n {
		numbers = append(numbers, fmt.Sprint(i))
	}
	return numbers
}

var (
	words   = values{"a", "b", "", "NULL", "it's", `back\slash "quoted", (x)`, "tab\tand\nline", "🦄", " a ", `\.`, "x/y"}
	amounts = values{"1", "2", "-3", "70", "0", "1.50", "-0.25", "1.5", "2.005", "1e2", "007", "NULL", "'4'", "123456789012345678901234567890"}
	smalls  = values{"1", "2", "-3", "100", "9000", "-9000", "2.5", "NULL"}
	times   = values{"1700000000", "0", "2023-11-14T22:13:20Z", "2023-11-14 22:13:20.25"}
)

// The first is in every schema, since the triggers of others read it.
var features = []feature{
	{sql: `CREATE TABLE plain (id text PRIMARY KEY, n numeric, i int, tally text, label varchar(12) DEFAULT 'none', at timestamp, flag bool NOT NULL DEFAULT true);
		CREATE INDEX ON plain (i)`,
		targets: []target{{table: "plain", key: map[string]values{"id": upTo(40)}, computed: []string{"n", "i", "tally"},
			fields: map[string]values{"n": amounts, "i": smalls, "tally": {"1", "2.50", "-7"}, "label": words, "at": times, "flag": {"true", "f", "1"}}}}},
	{sql: `CREATE TABLE hot (id bigint PRIMARY KEY, total numeric(12, 2), n numeric, small smallint, first text)`,
		targets: []target{{table: "hot", key: map[string]values{"id": append(upTo(14), "01", "2.0")}, computed: []string{"total", "n", "small"},
			fields: map[string]values{"total": amounts, "n": amounts[:8], "small": smalls, "first": words}}}},
	{sql: `CREATE TYPE mood AS ENUM ('sad', 'it''s ok');
		CREATE TABLE pairs (a text, b text, tags text[], doc jsonb, raw json, mood mood, data bytea, ratio float8, code char(3), PRIMARY KEY (b, a))`,
		targets: []target{{table: "pairs", key: map[string]values{"a": {"x", "x/y", "", "1", "2"}, "b": {"z", "y/z", "3", "4"}}, fields: map[string]values{
			"tags": {`'{a,b}'`, `'[0:1]={"a b",NULL}'`, "NULL"}, "doc": {`'{"a": [1, 2.50]}'`, `'null'`, "NULL"}, "raw": {`'{"b":  1, "a": 2}'`, `'"s"'`},
			"mood": {`'sad'`, `'it''s ok'`}, "data": {`\xdead`, "dead", ""}, "ratio": {"0.1", "1e-300", "'-0'", "'NaN'", "0.30000000000000004"}, "code": {"'a'", "'12'"}}}}},
	{sql: `CREATE TABLE log (what text, n numeric, doc json)`,
		targets: []target{{table: "log", keyless: true, fields: map[string]values{"what": words[:3], "n": amounts[:2], "doc": {`'{}'`, "NULL"}}}}},
	{sql: `CREATE TABLE names (id int PRIMARY KEY, name text UNIQUE, n int)`,
		targets: []target{{table: "names", key: map[string]values{"id": upTo(12)}, fields: map[string]values{"name": upTo(14), "n": smalls}, computed: []string{"n"}}}},
	{sql: `CREATE TABLE owners (id int PRIMARY KEY, name text);
		CREATE TABLE pets (id int PRIMARY KEY, owner int REFERENCES owners ON UPDATE CASCADE, mother int REFERENCES pets)`,
		targets: []target{
			{table: "owners", key: map[string]values{"id": upTo(10)}, fields: map[string]values{"name": words}},
			{table: "pets", key: map[string]values{"id": upTo(12)}, fields: map[string]values{"owner": upTo(10), "mother": append(upTo(6), "NULL", "NULL")}}}},
	{cascades: true, sql: `CREATE TABLE parents (id int PRIMARY KEY, name text UNIQUE);
		CREATE TABLE children (id int PRIMARY KEY, parent int REFERENCES parents ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE toys (child int REFERENCES children ON DELETE CASCADE, giver text REFERENCES parents (name) ON DELETE SET NULL ON UPDATE CASCADE)`,
		targets: []target{
			{table: "parents", key: map[string]values{"id": upTo(5)}, fields: map[string]values{"name": upTo(6)}},
			{table: "children", key: map[string]values{"id": upTo(10)}, fields: map[string]values{"parent": upTo(5)}},
			{table: "toys", keyless: true, fields: map[string]values{"child": upTo(10), "giver": upTo(6)}}}},
	{sql: `CREATE TABLE trades (id int PRIMARY KEY, n int, touches int NOT NULL DEFAULT 0);
		CREATE TABLE totals (what text PRIMARY KEY, total numeric NOT NULL);
		CREATE TABLE audit (what text, plain_rows int);
		INSERT INTO totals VALUES ('INSERT', 0), ('UPDATE', 0), ('DELETE', 0);
		CREATE FUNCTION count_trade() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			UPDATE totals SET total = total + coalesce(NEW.n, 0) + (SELECT coalesce(sum(i), 0) FROM plain) WHERE what = TG_OP;
			IF NEW.id = 3 AND TG_OP = 'INSERT' THEN TRUNCATE audit; END IF;
			INSERT INTO audit SELECT TG_OP, count(*) FROM plain;
			IF pg_trigger_depth() = 1 THEN
				UPDATE trades SET touches = touches + 1 WHERE id IN (NEW.id, NEW.id + 1);
				UPDATE plain SET label = 'traded' WHERE id = NEW.id::text;
			END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER "A first" AFTER INSERT OR UPDATE OR DELETE ON trades FOR EACH ROW EXECUTE FUNCTION count_trade();
		CREATE FUNCTION double_n() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.n = NEW.n * 2; RETURN NEW; END $$;
		CREATE TRIGGER doubles BEFORE INSERT ON trades FOR EACH ROW EXECUTE FUNCTION double_n();
		ALTER TABLE trades ENABLE ALWAYS TRIGGER doubles`,
		targets: []target{{table: "trades", key: map[string]values{"id": upTo(8)}, fields: map[string]values{"n": smalls}, computed: []string{"n"}}}},
	{sql: `CREATE DOMAIN short AS varchar(4) CHECK (VALUE <> 'b');
		CREATE TABLE checked (id short PRIMARY KEY, n int CHECK (n > -5), twice int GENERATED ALWAYS AS (2 * n) STORED, word short)`,
		targets: []target{{table: "checked", key: map[string]values{"id": append(upTo(12), "1      ", "1   ")}, fields: map[string]values{"n": smalls, "word": words}, computed: []string{"n"}}}},
	{sql: `CREATE TABLE parts (day int, id int, n numeric, PRIMARY KEY (day, id)) PARTITION BY RANGE (day);
		CREATE TABLE parts_early PARTITION OF parts FOR VALUES FROM (0) TO (2);
		CREATE TABLE parts_late (n numeric, id int NOT NULL, day int NOT NULL);
		ALTER TABLE parts ATTACH PARTITION parts_late DEFAULT`,
		targets: []target{{table: "parts", key: map[string]values{"day": upTo(4), "id": upTo(6)}, fields: map[string]values{"n": amounts}, computed: []string{"n"}}}},
	{sql: `CREATE TABLE seats (id int PRIMARY KEY, seat int UNIQUE DEFERRABLE INITIALLY DEFERRED);
		CREATE TABLE closings (seats int, plain_rows int);
		CREATE FUNCTION close() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO closings VALUES ((SELECT count(*) FROM seats), (SELECT count(*) FROM plain)); RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER closes AFTER DELETE ON seats INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION close()`,
		targets: []target{{table: "seats", key: map[string]values{"id": upTo(4)}, fields: map[string]values{"seat": upTo(20)}}}},
	{sql: `CREATE TABLE latest (id int PRIMARY KEY, n int);
		CREATE RULE replaces AS ON INSERT TO latest WHERE EXISTS (SELECT FROM latest WHERE id = NEW.id) DO INSTEAD UPDATE latest SET n = NEW.n WHERE id = NEW.id`,
		targets: []target{{table: "latest", key: map[string]values{"id": upTo(6)}, fields: map[string]values{"n": smalls}}}},
}

// module sends random changes to some features' tables. Like a real one, it mostly uses a few forms of change for each.
type module struct {
	random  *rand.Rand
	script  string
	targets []target
	forms   map[string][]form
}

// form is an operation, and the names of its fields.
type form struct {
	op     dbchanges.Operation
	fields []string
}

func newModule(random *rand.Rand, chosen []feature) *module {
	m := &module{random: random, forms: map[string][]form{}}
	for _, f := range chosen {
		m.script, m.targets = m.script+f.sql+";\n", append(m.targets, f.targets...)
	}
	for _, t := range m.targets {
		for _, op := range []dbchanges.Operation{dbchanges.Create, dbchanges.Upsert, dbchanges.Upsert, dbchanges.Update, dbchanges.Update, dbchanges.Delete} {
			m.forms[t.table] = append(m.forms[t.table], m.newForm(t, op))
		}
	}
	return m
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func (m *module) newForm(t target, op dbchanges.Operation) form {
	// The server allows no ON CONFLICT under a rule.
	if t.keyless || t.table == "latest" && op == dbchanges.Upsert {
		op = dbchanges.Create
	}
	f, columns := form{op: op}, slices.Sorted(maps.Keys(t.fields))
	always := pick(m.random, columns)
	for _, column := range columns {
		prefixes := []string{"", "", "set_if_null:"}
		if slices.Contains(t.computed, column) {
			prefixes = append(prefixes, "add:", "add:", "add:", "max:", "min:")
		}
		if column == always || m.random.IntN(2) == 0 {
			f.fields = append(f.fields, pick(m.random, prefixes)+column)
		}
	}
	return f
}

func (m *module) next() change {
	t := pick(m.random, m.targets)
	f := pick(m.random, m.forms[t.table])
	if m.random.IntN(10) == 0 {
		f = m.newForm(t, f.op)
	}
	c := change{Op: f.op, Table: t.table, Keys: texts{}, Fields: texts{}}
	for _, name := range f.fields {
		c.Fields[name] = pick(m.random, t.fields[name[strings.Index(name, ":")+1:]])
	}
	key := slices.Sorted(maps.Keys(t.key))
	for _, column := range key {
		c.Keys[column] = pick(m.random, t.key[column])
	}
	if t.keyless {
		c.Keys, c.PK = nil, "unused"
		return c
	}
	switch column, unusual := pick(m.random, key), m.random.IntN(60); {
	case unusual == 0: // An update changes the key, and to the others the key wins.
		c.Fields[column] = pick(m.random, t.key[column])
	case unusual == 1:
		c.Fields[column] = c.Keys[column]
	case unusual == 2 && len(key) > 1 && (f.op == dbchanges.Update || f.op == dbchanges.Delete):
		delete(c.Keys, column)
	case len(key) == 1 && unusual%2 == 0:
		c.Keys, c.PK = nil, c.Keys[column]
	}
	return c
}
