package schema_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/schema"
)

func deriveUnder(t *testing.T, rules int, declarations string) (*schema.Schema, error) {
	t.Helper()
	return schema.Derive(prototest.Message(t, declarations, "Out"), schema.Options{Rules: rules})
}

func TestWhatTheRulesChange(t *testing.T) {
	const (
		table = `option (schema.table) = {};`
		key   = `[(schema.field).primary_key = true]`
	)
	for name, c := range map[string]struct{ declarations, first, now string }{
		"annotated tables": {
			`message Out { repeated Tx txs = 1; } message Tx {` + table + `string hash = 1; repeated Log logs = 2; Log last = 3; }
			 message Log {` + table + `bytes data = 1; }`,
			"tx(hash) log(data)", "tx(hash _row_id_) log(data _parent_row_id_ _parent_field_)",
		},
		"child_of a column that may repeat, of a table further up": {
			`message Out {` + table + `string day = 1; repeated Tx txs = 2; } message Tx {` + table + `string hash = 1; repeated Log logs = 2; }
			 message Log { option (schema.table) = {child_of: "Out on day"}; bytes data = 1; }`,
			"out(day) tx(hash) log(day data)", "out(day _row_id_) tx(hash _row_id_ _parent_row_id_) log(day data _parent_row_id_)",
		},
		"a table in a map's values": {
			`message Out { map<string, Pool> pools = 1; map<string, int32> counts = 2; } message Pool {` + table + `int32 fee = 1; }`,
			"pool(fee)", "poolsentry(key _row_id_) pool(fee _parent_row_id_)",
		},
		"a key with no table option, beside a table": {
			`message Out { Tx tx = 1; Log log = 2; Other other = 3; } message Tx {` + table + `string hash = 1; }
			 message Log { bytes data = 1; string id = 2 ` + key + `; } message Other { int32 x = 1; }`,
			"tx(hash)", "tx(hash) log(id data)",
		},
		"a table with no field of its own": {
			`message Out { repeated Batch batches = 1; } message Batch {` + table + `repeated Tx txs = 1; } message Tx {` + table + `string hash = 1; }`,
			"tx(hash)", "batch(_row_id_) tx(hash _parent_row_id_)",
		},
		"a key leaves its table's name and links as they are": {
			`message Out { int32 n = 1; A.Row a = 2; B.Row b = 3; } message A { message Row { int32 x = 1 ` + key + `; } } message B { message Row { int32 y = 1; } }`,
			"out(n _row_id_) test_a_row(x _parent_row_id_) test_b_row(y _parent_row_id_)",
			"out(n _row_id_) test_a_row(x _parent_row_id_) test_b_row(y _parent_row_id_)",
		},
	} {
		for rules, want := range map[int]string{schema.FirstRules: c.first, schema.Rules: c.now, 0: c.now} {
			s, err := deriveUnder(t, rules, c.declarations)
			require.NoError(t, err, name)
			assert.Equal(t, want, strings.Join(outline(s.Layout), " "), "%s, under rules %d", name, rules)
		}
	}
	_, err := deriveUnder(t, schema.Rules+1, shop)
	require.ErrorContains(t, err, "upgrade Weir")
}

func TestAnAnnotationThatCannotBeFollowedIsRefused(t *testing.T) {
	const table, inline = `option (schema.table) = {}; int32 x = 9;`, `In in = 1 [(schema.field).inline = true];`
	for _, c := range []struct{ out, in, want string }{
		{`uint64 a = 1 [(schema.field).convertTo.uint256 = {}];`, "", "field test.Out.a: convertTo reads a string"},
		{`string a = 1 [(schema.field).convertTo = {}];`, "", "field test.Out.a: its convertTo names no type"},
		{`In a = 1 [(schema.field).name = "b"];`, `int32 x = 1;`, "field test.Out.a: its options are for a column, and a message is none"},
		{table + `In a = 1 [(schema.field).foreign_key = "Out on x"];`, "", "field test.Out.a: its options are for a column, and a message is none"},
		{`int32 x = 2; map<string, string> a = 1 [(schema.field).name = "b"];`, "", "field test.Out.a: its options are for a column, and this map"},
		{table + `In in = 1;`, `string a = 1 [(schema.field).convertTo.uint256 = {}];`, "field test.In.a: its options are for a column, and its message is no table"},
		{inline, `string a = 1 [(schema.field).primary_key = true];`, "field test.In.a: primary_key needs a table"},
		{inline, `Deep d = 1; message Deep { string a = 1 [(schema.field).unique = true]; }`, "field test.In.Deep.a: unique needs a table"},
		{inline, table, "message test.In: it has the schema.table option, but is found only inside inline fields"},
		{inline, `string a_b = 1; string c = 2 [(schema.field).name = "aB"];`, `fields test.In.a_b and c are both "aB" in JSON`},
		{`option (schema.table) = {primary_key_column: "a", composite_primary_key: {columns: ["b"]}}; int32 a = 1; int32 b = 2;`, "", "keep one of the two"},
	} {
		declarations := fmt.Sprintf("message Out { %s } message In { %s }", c.out, c.in)
		_, err := deriveUnder(t, schema.Rules, declarations)
		require.ErrorContains(t, err, c.want)
		_, err = deriveUnder(t, schema.FirstRules, declarations)
		require.NoError(t, err, "an existing dataset goes on")
	}
}

// randomFile declares a few messages that hold one another in every way, with annotations anywhere.
func randomFile(r *rand.Rand) string {
	var text strings.Builder
	sometimes := func(oneIn int, choices ...string) string {
		if r.IntN(oneIn) > 0 {
			return ""
		}
		return choices[r.IntN(len(choices))]
	}
	const convert = `[(schema.field).convertTo.uint256 = {}]`
	names := []string{"Out", "A", "B", "C"}
	for i, name := range names {
		fmt.Fprintf(&text, "message %s { %s\n", name,
			sometimes(3, fmt.Sprintf(`option (schema.table) = {name: "t%d"};`, i), `option (schema.table) = {child_of: "t0 on id"};`, `option (schema.table) = {};`))
		if r.IntN(6) > 0 {
			fmt.Fprintf(&text, "string id = 1 %s; uint64 n = 2 %s;\n",
				sometimes(2, `[(schema.field).primary_key = true]`, `[(schema.field).unique = true]`, `[(schema.field).name = "key"]`, convert),
				sometimes(20, convert, `[(schema.field).foreign_key = "t0 on id"]`))
		}
		for j, inner := range names[i+1:] {
			if shape := []string{"%s", "repeated %s", "map<string, %s>", ""}[r.IntN(4)]; shape != "" {
				fmt.Fprintf(&text, shape+" f%d = %d %s;\n", inner, j, 3+j, sometimes(8, `[(schema.field).name = "renamed"]`, `[(schema.field).inline = true]`))
			}
		}
		text.WriteString("}\n")
	}
	return text.String()
}

const randomFiles = 300

// The digest is of the fingerprints that Weir gave these files before it had a second version of the rules.
func TestTheFirstRulesNeverChange(t *testing.T) {
	r, digest, derived := rand.New(rand.NewPCG(16, 1)), sha256.New(), 0
	for range randomFiles {
		if s, err := deriveUnder(t, schema.FirstRules, randomFile(r)); err == nil {
			fmt.Fprint(digest, s.Layout.Fingerprint())
			derived++
		}
		fmt.Fprintln(digest)
	}
	assert.Equal(t, "198 a32cbaef5dbbb184fcb539e03482dc87", fmt.Sprintf("%d %x", derived, digest.Sum(nil)[:16]))
}

func TestEveryKeyIsBuiltAndEveryChildIsLinked(t *testing.T) {
	r, keys, links := rand.New(rand.NewPCG(16, 2)), 0, 0
	for range randomFiles {
		declarations := randomFile(r)
		s, err := deriveUnder(t, schema.Rules, declarations)
		if err != nil {
			continue
		}
		// This walks the descriptors, and so also meets a message that the derivation has left out.
		var check func(message protoreflect.MessageDescriptor, above *schema.Table)
		check = func(message protoreflect.MessageDescriptor, above *schema.Table) {
			table := tableOf(s, s.Root, message)
			if id := message.Fields().ByName("id"); id != nil {
				if options, _ := schema.ColumnOptions(id); options.GetPrimaryKey() || options.GetUnique() {
					require.True(t, table != nil && table.Annotated && slices.Contains(slices.Concat(table.PrimaryKey, table.Unique), "id"), declarations)
					keys++
				}
			}
			if table != nil && above != nil {
				_, numbered := above.Column(schema.RowIDColumn)
				_, linked := table.Column(schema.ParentRowIDColumn)
				require.True(t, numbered && linked, declarations)
				links++
			}
			for i := range message.Fields().Len() {
				field := message.Fields().Get(i)
				if options, _ := schema.ColumnOptions(field); field.Message() != nil && !options.GetInline() {
					check(field.Message(), cmp.Or(table, above))
				}
			}
		}
		check(s.Root.Descriptor, nil)
	}
	require.Greater(t, min(keys, links), randomFiles/10)
}

// tableOf is nil for a message that has no table.
func tableOf(s *schema.Schema, from *schema.Message, message protoreflect.MessageDescriptor) (table *schema.Table) {
	if from.Descriptor == message && from.Table != 0 {
		return &s.Layout.Tables[from.Table]
	}
	for _, child := range from.Children {
		table = cmp.Or(table, tableOf(s, child.Message, message))
	}
	return table
}

func TestPoolStateHasOneLayoutUnderAllRules(t *testing.T) {
	// These are the fingerprints that datasets and spools of format 1 hold.
	for name, want := range map[string]string{
		"db_out": "ed22e9ab201b19ed4e685e838354bbeb", "events_out": "416e876dccd62769ac0ec5d60c5ac700",
		"digest_out": "35e653e6302fac603442e0bf2378dcf1", "keys_out": "c2bca3f028fc5e39b96e3f2bf235c50e",
	} {
		module, err := poolstate.ParseModule(name)
		require.NoError(t, err)
		for _, rules := range []int{schema.FirstRules, schema.Rules} {
			s, err := schema.Derive(module.Descriptor(), schema.Options{Rules: rules})
			require.NoError(t, err)
			assert.Equal(t, want, s.Layout.Fingerprint(), "%s under rules %d", name, rules)
		}
	}
}
