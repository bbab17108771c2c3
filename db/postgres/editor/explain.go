package editor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
)

// rollBack goes back to before a statement that failed. If the tables are no longer those of c, that may be why.
func (ed *Editor) rollBack(ctx context.Context, tx pgx.Tx, c *Catalog) error {
	if _, err := tx.Exec(ctx, `ROLLBACK TO edits`); err != nil {
		return err
	}
	now, err := ed.Catalog(ctx, tx, c.schema)
	if err == nil && now.version != c.version {
		return fmt.Errorf("%w: the tables have just changed", ledger.ErrStale)
	}
	return err
}

// explain turns a statement's failure into an error that names the edit.
func (ed *Editor) explain(ctx context.Context, tx pgx.Tx, c *Catalog, f *failure) error {
	if err := ed.rollBack(ctx, tx, c); err != nil {
		return err
	}
	answer, _ := errors.AsType[*pgconn.PgError](f.err)
	if f.together() {
		return fmt.Errorf("%w by table %s: %s", db.ErrTogether, f.run.table.Quoted, answer.Message)
	}

	what := fmt.Sprintf("block %d, at its end", f.run.block)
	if len(f.rows) > 0 {
		values := f.rows[0].values(nil)
		columns, err := f.run.blame(ctx, tx, values, answer)
		if err != nil {
			return err
		}
		if what = fmt.Sprintf("block %d: %s", f.rows[0].block(), f.run.describe(values)); len(columns) > 0 {
			what += fmt.Sprintf(`: column "%s"`, strings.Join(columns, `", "`))
		}
	}
	why := answer.Message
	if answer.Detail != "" {
		why += fmt.Sprintf(": %.500s", strings.TrimSuffix(answer.Detail, "."))
	}
	return ledger.Refusef("%s: %s (SQLSTATE %s); alter the tables or the role's rights so that they take it, and run the same command again", what, why, answer.Code)
}

// blame returns the columns that an answer is about. Of a bad value, the server does not say.
func (s *shape) blame(ctx context.Context, tx pgx.Tx, values [][]byte, answer *pgconn.PgError) (columns []string, _ error) {
	ours := slices.ContainsFunc(s.table.family, func(t *table) bool { return t.Name == answer.TableName })
	switch {
	case answer.TableName != "" && !ours:
		return nil, nil
	case answer.ColumnName != "":
		return []string{answer.ColumnName}, nil
	case answer.TableName != "":
		rows, _ := tx.Query(ctx, `SELECT attname::text FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
			WHERE conrelid = format('%I.%I', $1::text, $2::text)::regclass AND conname = $3 ORDER BY attnum`, answer.SchemaName, answer.TableName, answer.ConstraintName)
		return pgx.CollectRows(rows, pgx.RowTo[string])
	}
	for i, slot := range s.slots {
		// Unlike a cast, json_to_record refuses a text that is too long.
		probe := fmt.Sprintf(`SELECT $1::text::%s FROM json_to_record(json_build_object('v', $1::text)) r (v %s)`, slot.Base, slot.Type)
		if slot.operand {
			probe = `SELECT $1::text::numeric`
		}
		var value *string
		if values[i] != nil {
			value = new(string(values[i]))
		}
		if ok, err := succeeds(ctx, tx, probe, value); err != nil || !ok {
			return []string{slot.Name}, err
		}
		// If every value is good, a result was not.
		if slot.computes() && (strings.HasPrefix(answer.Code, "22") || answer.DataTypeName != "") {
			columns = append(columns, slot.Name)
		}
	}
	return columns, nil
}

// succeeds tries a statement, and takes it back.
func succeeds(ctx context.Context, tx pgx.Tx, sql string, args ...any) (bool, error) {
	if _, err := tx.Exec(ctx, `SAVEPOINT trial`); err != nil {
		return false, err
	}
	_, outcome := tx.Exec(ctx, sql, args...)
	answer, refused := errors.AsType[*pgconn.PgError](outcome)
	// Only the statement itself counts: a bad value, a broken rule, or a lacking right.
	if outcome != nil && (!refused || !slices.Contains([]string{"22", "23", "42", "54"}, answer.Code[:2])) {
		return false, outcome
	}
	_, err := tx.Exec(ctx, `ROLLBACK TO trial; RELEASE trial`)
	return outcome == nil, err
}
