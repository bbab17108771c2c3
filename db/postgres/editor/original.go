package editor

import (
	"context"
	_ "embed"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/shopspring/decimal"
)

//go:embed original.sql
var traitsQuery string

// code is the text of all that an edit may set off and that can write. Functions count only if $2.
const code = `, code (body) AS MATERIALIZED (SELECT body FROM ` + usersFunctions + ` WHERE $2::bool AND provolatile = 'v'
	UNION ALL SELECT replace(encode(tgargs, 'escape'), '\000', ' ') FROM member JOIN pg_trigger ON tgrelid = member.oid
	UNION ALL SELECT pg_get_ruledef(r.oid) FROM member JOIN pg_rewrite r ON ev_class = member.oid) `

// traits is a row of original.sql: what a replay must know of a table, and an edit need not.
type traits struct {
	OID uint32
	// Rewritten says that a trigger or a rule may change a row on its way in, and Mentioned that one may write to the table.
	Rewritten, Mentioned bool
	// Varying are the columns whose default may differ from run to run, and Serial those that take it from a sequence.
	Varying, Serial []string
	// Actions are its foreign keys that change its rows, as its copy needs them.
	Actions []struct {
		Parent     uint32
		Definition string
	}
}

// original is a table that can be made afresh, with its partitions.
type original struct {
	*table
	traits traits
	// compared are the columns that a replay gives the same values, and anchor those of them that are in the key.
	compared, anchor []*column
	sum              digest
}

// digest is the number of a table's rows, and then a sum for each compared column. The order of the rows does not matter.
type digest []decimal.Decimal

// Originals is a schema's tables as their last final block left them.
type Originals struct {
	tables  []*original
	omitted omissions
	// runCode says that a table may have rows which no edit has put there.
	runCode bool
}

// Originals reads the tables as they were before block next. The transaction must see one moment.
func (ed *Editor) Originals(ctx context.Context, tx pgx.Tx, schema string, next uint64) (*Originals, error) {
	c, err := ed.Catalog(ctx, tx, schema)
	if err != nil {
		return nil, err
	}
	counts, err := readTally(ctx, tx, schema)
	if err != nil {
		return nil, err
	}
	rows, _ := tx.Query(ctx, Members+code+traitsQuery, schema, c.runsCode())
	found, err := pgx.CollectRows(rows, pgx.RowTo[traits])
	if err != nil {
		return nil, err
	}
	traitsOf := map[uint32]traits{}
	for _, t := range found {
		traitsOf[t.OID] = t
	}
	journal, err := c.journalOf(ctx, tx, next, math.MaxInt64)
	if err != nil {
		return nil, err
	}

	all := &Originals{omitted: omissions{}, runCode: c.runsCode()}
	for _, t := range c.tables {
		if t.Name == "" || slices.ContainsFunc(t.Parents, func(parent uint32) bool { return c.byOID[parent] != nil }) {
			continue
		}
		o := newOriginal(t, traitsOf[t.OID])
		why, err := o.whyNot(ctx, tx, traitsOf, counts, journal)
		if err != nil {
			return nil, err
		}
		if why != "" {
			all.omitted.add(why, t.Name)
		} else {
			all.tables = append(all.tables, o)
		}
	}
	all.omitOrphans()
	for _, o := range all.tables {
		if err := o.read(ctx, tx, journal); err != nil {
			return nil, fmt.Errorf("table %s: %w", o.Quoted, err)
		}
	}
	return all, nil
}

func newOriginal(t *table, traits traits) *original {
	o := &original{table: t, traits: traits}
	for _, c := range t.Columns {
		if c.Generated || slices.Contains(traits.Varying, c.Name) {
			continue
		}
		if o.compared = append(o.compared, c); c.InKey {
			o.anchor = append(o.anchor, c)
		}
	}
	return o
}

const byCode = "a trigger, rule or function of yours may write there, and a replay runs none"

// whyNot says why edits alone would not give the table's rows, worded to follow "since".
func (o *original) whyNot(ctx context.Context, tx pgx.Tx, traitsOf map[uint32]traits, counts tally, journal []images) (string, error) {
	const amended = "not all that is there came from blocks"
	for _, t := range o.family {
		c, counted := counts.counts[t.OID]
		switch traits := traitsOf[t.OID]; {
		case t.Kind == "f" || !t.MayRead || t.RowSecurity || len(o.Parents) > 0 || t != o.table && (o.Kind != "p" || len(traits.Actions) > 0):
			return "no whole copy can be made", nil
		case traits.Rewritten || traits.Mentioned || t.Calls:
			return byCode, nil
		case c.Amended && c.Doubt != "":
			return c.Doubt, nil
		case c.Amended:
			return amended, nil
		case slices.ContainsFunc(journal, func(m images) bool { return m.table == t && len(m.added) > 0 }):
			return "a column was added after blocks that are not final yet", nil
		case !counted:
			var hasRows bool
			if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM ONLY `+t.Quoted+`)`).Scan(&hasRows); err != nil || hasRows {
				return amended, err
			}
		}
	}
	return "", nil
}

// omitOrphans leaves out the tables whose rows follow those of one that is left out.
func (all *Originals) omitOrphans() {
	for i := 0; i < len(all.tables); i++ {
		for _, action := range all.tables[i].traits.Actions {
			if !slices.ContainsFunc(all.tables, func(o *original) bool { return o.OID == action.Parent }) {
				all.omitted.add("a foreign key cascades there from a table that is left out", all.tables[i].Name)
				all.tables, i = slices.Delete(all.tables, i, i+1), -1
				break
			}
		}
	}
}

// read sums up the table's rows, less what the journal's blocks have done to them.
func (o *original) read(ctx context.Context, tx pgx.Tx, journal []images) (err error) {
	if o.sum, err = o.digestOfTable(ctx, tx, o.Quoted); err != nil {
		return err
	}
	for _, m := range journal {
		if !slices.Contains(o.family, m.table) {
			continue
		}
		// A partition may number its columns in its own way.
		net, err := o.digestOf(ctx, tx, "("+m.net()+")", "t.copies", func(c *column) string { return fmt.Sprintf("t.c%d::%s", m.table.byName[c.Name].Number, c.Type) })
		if err != nil {
			return err
		}
		for i := range net {
			o.sum[i] = o.sum[i].Sub(net[i])
		}
	}
	return nil
}

func (o *original) digestOfTable(ctx context.Context, tx pgx.Tx, name string) (digest, error) {
	return o.digestOf(ctx, tx, name, "1", func(c *column) string { return "t." + quote(c.Name) })
}

// digestOf hashes each value with its row's key, so that two rows cannot trade values.
func (o *original) digestOf(ctx context.Context, tx pgx.Tx, from, copies string, value func(*column) string) (digest, error) {
	sums := []string{"sum(" + copies + ")"}
	for _, c := range o.compared {
		sums = append(sums, fmt.Sprintf(`sum(%s * hashtextextended(ROW(%s)::text COLLATE "C", 0)::numeric)`, copies, each(append(slices.Clip(o.anchor), c), value)))
	}
	var texts []string
	if err := tx.QueryRow(ctx, `SELECT array_replace(ARRAY[`+strings.Join(sums, ", ")+`]::text[], NULL, '0') FROM `+from+` t`).Scan(&texts); err != nil {
		return nil, err
	}
	sum := make(digest, len(texts))
	for i, text := range texts {
		sum[i] = decimal.RequireFromString(text)
	}
	return sum, nil
}
