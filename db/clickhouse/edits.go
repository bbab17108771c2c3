package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/db/clickhouse/rowbinary"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
)

// userColumn is a column of a table that SQL has made.
type userColumn struct {
	// fallback is its DEFAULT expression, if it has one.
	name, kind, fallback string
	// computed says that it is MATERIALIZED or an ALIAS, and takes no value.
	computed, inKey bool
}

// userTable gathers one piece's rows for a table.
type userTable struct {
	*node
	columns  []userColumn
	index    map[string]int
	encoders []rowbinary.Encoder
	// blanks stand for the values that a row leaves out.
	blanks [][]byte
	// chained are the columns with a default on which another's default depends. The server gets that
	// other one wrong if only some rows of an insert have a value for them, so those rows go apart.
	chained []int
	inOrder bool
	groups  []*rowGroup
	// row has the texts of one edit.
	row [][]byte
}

// rowGroup is the rows of one insert.
type rowGroup struct {
	// given says which chained columns they all have a value for, and named which columns any of them has.
	given string
	named []bool
	data  []byte
}

// insertsOfEdits returns the inserts of each table, in the order of their first edits. The format
// is RowBinaryWithDefaults: the only one in which values are exact, and each row can leave out other columns.
func (a *appender) insertsOfEdits(ctx context.Context, p *piece) (inserts []pieceInsert, _ error) {
	var order []*userTable
	byName := map[string]*userTable{}
	// The first reading finds the columns, and the second encodes them.
	err := eachEdit(p, func(e *edits.Edit) (err error) {
		t := byName[string(e.Table)]
		if t == nil {
			if t, err = a.userTable(ctx, string(e.Table)); err != nil {
				return err
			}
			order, byName[t.name] = append(order, t), t
		}
		_, err = t.place(e)
		return err
	})
	if err == nil {
		err = eachEdit(p, func(e *edits.Edit) error { return byName[string(e.Table)].encode(e) })
	}
	if err != nil {
		return nil, err
	}
	for _, t := range order {
		for _, g := range t.groups {
			var names []string
			for i, c := range t.columns {
				if g.named[i] {
					names = append(names, c.name)
				}
			}
			inserts = append(inserts, pieceInsert{table: t.node, group: g.given, columns: t.columns, Query: ch.Query{
				Body:     `INSERT INTO ` + t.String() + ` (` + list(names, quoteName) + ") FORMAT RowBinaryWithDefaults\n" + string(g.data),
				Settings: settingsOf("input_format_defaults_for_omitted_fields", "1"),
			}})
		}
	}
	return inserts, nil
}

// valueError is a fault of an edit's own, and not the server's.
type valueError struct{ error }

func badEdit(format string, args ...any) error { return valueError{fmt.Errorf(format, args...)} }

func eachEdit(p *piece, visit func(*edits.Edit) error) error {
	for _, data := range p.columns[0].layers[0].parts {
		r := edits.NewReader(data, countCopyRows(data))
		for r.Next() {
			err := visit(&r.Edit)
			if errors.As(err, new(valueError)) {
				return ledger.Refusef("block %d: %s: %w", r.Edit.Block, &r.Edit, err)
			} else if err != nil {
				return err
			}
		}
		if r.Err != nil {
			return ledger.Refusef("%w", r.Err)
		}
	}
	return nil
}

func (a *appender) userTable(ctx context.Context, name string) (*userTable, error) {
	n := a.tables.byID[tableID{a.name, name}]
	if !slices.Contains(a.tables.roots, n) || slices.Contains(tableNames(a.segment.Layout), name) {
		return nil, badEdit("the database has no such table: make it, or run `weir setup` with the package's newest schema.sql")
	}
	columns, err := a.columnsOf(ctx, n)
	t := &userTable{node: n, columns: columns, index: map[string]int{}, row: make([][]byte, len(columns))}
	t.inOrder = slices.ContainsFunc(a.tables.reached([]*node{n}), func(n *node) bool { return a.tables.whyInOrder(n) != "" })
	var mentioned []string
	for _, c := range columns {
		for _, word := range tokenize(c.fallback) {
			mentioned = append(mentioned, unquote(word.text))
		}
	}
	for i, c := range columns {
		t.index[c.name], t.encoders, t.blanks = i, append(t.encoders, rowbinary.For(c.kind)), append(t.blanks, rowbinary.Blank(c.kind, c.fallback != ""))
		if c.fallback != "" && slices.Contains(mentioned, c.name) {
			t.chained = append(t.chained, i)
		}
	}
	return t, err
}

func (d dataset) columnsOf(ctx context.Context, n *node) (columns []userColumn, err error) {
	var name, kind, fallback proto.ColStr
	var computed, inKey proto.ColUInt8
	err = d.query(ctx, `SELECT name, type, if(computed, '', default_expression), toUInt8(default_kind IN ('MATERIALIZED', 'ALIAS')) AS computed, is_in_primary_key
		FROM system.columns WHERE database = `+literal(n.database)+` AND table = `+literal(n.name)+` ORDER BY position`,
		func(i int) {
			columns = append(columns, userColumn{name.Row(i), kind.Row(i), fallback.Row(i), computed[i] != 0, inKey[i] != 0})
		},
		&name, &kind, &fallback, &computed, &inKey)
	return columns, err
}

// checkUnaltered keeps rows that were encoded for one type from being read as another.
func (d dataset) checkUnaltered(ctx context.Context, q pieceInsert) error {
	if q.columns == nil {
		return nil
	}
	now, err := d.columnsOf(ctx, q.table)
	if err == nil && !slices.Equal(now, q.columns) {
		return fmt.Errorf("table %s has just been altered", q.table)
	}
	return err
}

// place fills t.row, and returns the group that the row belongs to.
func (t *userTable) place(e *edits.Edit) (*rowGroup, error) {
	if err := t.fill(e); err != nil {
		return nil, err
	}
	var given []byte
	for _, i := range t.chained {
		given = strconv.AppendBool(given, t.row[i] != nil)
	}
	at := slices.IndexFunc(t.groups, func(g *rowGroup) bool { return g.given == string(given) })
	if at < 0 {
		if at = len(t.groups); at > 0 && t.inOrder {
			return nil, badEdit("only some rows have column %q, whose default another's depends on, and the server cannot take those in order: remove one of the defaults", t.columns[t.chained[0]].name)
		}
		t.groups = append(t.groups, &rowGroup{given: string(given), named: make([]bool, len(t.columns))})
	}
	for i, text := range t.row {
		t.groups[at].named[i] = t.groups[at].named[i] || text != nil
	}
	return t.groups[at], nil
}

// fill gives t.row an edit's texts. A column that it leaves out is nil.
func (t *userTable) fill(e *edits.Edit) error {
	if e.Operation != edits.Insert && e.Operation != edits.Upsert {
		return badEdit("ClickHouse takes inserts and upserts only: load this module into PostgreSQL")
	}
	clear(t.row)
	for _, f := range e.Fields {
		i, known := t.index[string(f.Column)]
		switch {
		case !known:
			return badEdit("the table has no column %.100q: add it", f.Column)
		case t.columns[i].computed:
			continue // The table's own expression has the last word.
		case e.Operation == edits.Upsert && f.Merge != edits.Set && !t.merges():
			return badEdit("column %q: an upsert is an insert here, and a %s would not combine its value with the one before: load this module into PostgreSQL", f.Column, t.engine)
		}
		t.row[i] = f.Value
	}
	if err := t.placeKey(e.Key); err != nil {
		return err
	}
	if !slices.ContainsFunc(t.row, func(text []byte) bool { return text != nil }) {
		return badEdit("it has a value for no column of the table")
	}
	return nil
}

// merges reports whether the engine, or else the views, may be meant to combine the rows of one key.
func (t *userTable) merges() bool {
	return t.engine == "Null" || strings.Contains(t.engine, "Summing") || strings.Contains(t.engine, "Aggregating")
}

// placeKey lets a key's parts fill their columns. Modules make keys unique with parts that no column has.
func (t *userTable) placeKey(key []edits.Field) error {
	for _, part := range key {
		i, known := t.index[string(part.Column)]
		if len(part.Column) == 0 {
			var all, open []int
			for i, c := range t.columns {
				if c.inKey && !c.computed {
					if all = append(all, i); t.row[i] == nil {
						open = append(open, i)
					}
				}
			}
			if known = len(all) == 1; known {
				i = all[0]
			} else if len(open) > 0 {
				return badEdit("its key has one part, and the table's has %d: name each part, or give column %q as a field", len(all), t.columns[open[0]].name)
			}
		}
		if known && !t.columns[i].computed && (t.columns[i].inKey || t.row[i] == nil) {
			t.row[i] = part.Value
		}
	}
	return nil
}

func (t *userTable) encode(e *edits.Edit) error {
	g, err := t.place(e)
	for i := 0; err == nil && i < len(t.row); i++ {
		switch text := t.row[i]; {
		case !g.named[i]:
		case text == nil:
			g.data = append(g.data, t.blanks[i]...)
		default:
			if g.data, err = t.encoders[i](append(g.data, rowbinary.Given), text); err != nil {
				return badEdit("column %q of type %s cannot take %.100q: %w", t.columns[i].name, t.columns[i].kind, text, err)
			}
		}
	}
	return err
}
