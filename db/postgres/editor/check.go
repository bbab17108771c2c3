package editor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
)

// Transactor runs a function in a transaction of its own. A table each keeps locks short.
type Transactor func(func(pgx.Tx) error) error

func (transact Transactor) tally(ctx context.Context, schemaName string) (t tally, err error) {
	err = transact(func(tx pgx.Tx) error {
		t, err = readTally(ctx, tx, schemaName)
		return err
	})
	return t, err
}

// CountRows is that of db.Counter.
func CountRows(ctx context.Context, transact Transactor, schemaName string) (report db.TableReport, _ error) {
	t, err := transact.tally(ctx, schemaName)
	if err != nil {
		return report, err
	}
	for _, c := range t.gone {
		report.Problems = append(report.Problems, fmt.Sprintf("table %s is gone", c.Name))
	}
	omitted := omissions{}
	for _, m := range t.meters {
		c, counted := t.counts[m.OID]
		var has int64
		if counted && cmp.Or(m.Blind, c.Doubt) == "" {
			if has, err = transact.countRows(ctx, t, m, &c); err != nil {
				return report, err
			}
		}
		if !counted {
			c.Doubt = "no block has added a row there"
		}
		if why := cmp.Or(m.Blind, c.Doubt); why != "" {
			omitted.add(why, m.Name)
			continue
		}
		if m.Name != blocksName {
			report.Tables, report.Rows = report.Tables+1, report.Rows+uint64(has)
		}
		if has != c.Rows {
			report.Problems = append(report.Problems, miscount(m, has, c))
		}
	}
	report.LeftOut = omitted.lines("the number of rows in")
	return report, nil
}

// countRows also reads c anew, in the same statement and so at the same moment. A writer may have given c the table's new name.
func (transact Transactor) countRows(ctx context.Context, t tally, m meter, c *count) (has int64, _ error) {
	if err := transact(func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `SELECT (SELECT count(*) FROM ONLY `+m.Quoted+`), row_count, doubt FROM `+t.table+` WHERE name IN ($1, $2)`,
			c.Name, m.Name).Scan(&has, &c.Rows, &c.Doubt)
	}); err != nil {
		return 0, fmt.Errorf("table %s: %w", m.Name, err)
	}
	return has, nil
}

func miscount(m meter, has int64, c count) string {
	return fmt.Sprintf("table %s has %s, and Weir left %d", m.Name, english.Plural(int(has), "row", ""), c.Rows)
}

// FindStale is that of db.Prover. Whatever restores or empties a table gives it a new file.
func FindStale(ctx context.Context, transact Transactor, schemaName string) (string, error) {
	t, err := transact.tally(ctx, schemaName)
	if err != nil {
		return "", err
	}
	for _, m := range t.meters {
		c, counted := t.counts[m.OID]
		if !counted || c.File == m.File || cmp.Or(m.Blind, c.Doubt) != "" {
			continue
		}
		switch has, err := transact.countRows(ctx, t, m, &c); {
		case err != nil:
			return "", err
		case has < c.Rows && c.Doubt == "":
			return miscount(m, has, c), nil
		}
		if err := transact.exec(ctx, `UPDATE `+t.table+` SET file = $2 WHERE name = $1`, c.Name, m.File); err != nil {
			return "", err
		}
	}
	return "", nil
}

func (transact Transactor) exec(ctx context.Context, statement string, args ...any) error {
	return transact(func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, statement, args...)
		return err
	})
}

// AcceptCounts is that of db.Prover.
func AcceptCounts(ctx context.Context, transact Transactor, schemaName string) error {
	t, err := transact.tally(ctx, schemaName)
	run := func(statement, name string) {
		if err == nil {
			err = transact.exec(ctx, statement, name)
		}
	}
	for _, c := range t.gone {
		run(`DELETE FROM `+t.table+` WHERE name = $1`, c.Name)
	}
	for _, m := range t.meters {
		if c, counted := t.counts[m.OID]; counted && m.Blind == "" {
			run(t.recount(m, "difference <> 0"), c.Name)
		}
	}
	return err
}

// omissions has the names of what a check leaves out, by the reason.
type omissions map[string][]string

func (o omissions) add(why, name string) { o[why] = append(o[why], name) }

func (o omissions) lines(what string) (lines []string) {
	for _, why := range slices.Sorted(maps.Keys(o)) {
		lines = append(lines, fmt.Sprintf("%s %s, since %s", what, strings.Join(o[why], ", "), why))
	}
	return lines
}
