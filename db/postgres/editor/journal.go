package editor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

const (
	// journalName is that of the journal, of the triggers' function, and of each table's row trigger.
	journalName = "_weir_undo_"
	// headersName is the table that says, for each block and table in the journal, which columns its images have.
	headersName = "_weir_undo_tables_"

	within = ` WHERE block >= $1::bigint AND block < $2::bigint`
)

// An image is a whole row as text. copies is 1 where the block added it, and -1 where the block removed it.
// An update is both. Triggers that fire triggers write these in no useful order, but their sum is always right.
const createJournal = `CREATE TABLE %[1]s (
	block BIGINT, relation OID, entry BIGINT GENERATED ALWAYS AS IDENTITY,
	copies SMALLINT NOT NULL, image TEXT COLLATE "C" NOT NULL, place TID,
	PRIMARY KEY (block, relation, entry));
CREATE TABLE %[2]s (
	block BIGINT, relation OID, name TEXT NOT NULL, columns TEXT[] NOT NULL, numbers SMALLINT[] NOT NULL,
	PRIMARY KEY (block, relation))`

// A cascade may come from another schema's dataset, whose blocks are not this one's.
const journalFunction = `
DECLARE
	number bigint := current_setting('weir.block');
BEGIN
	IF current_setting('weir.schema') <> %[2]s THEN
		RETURN NULL;
	ELSIF TG_OP = 'INSERT' THEN
		INSERT INTO %[1]s (block, relation, copies, image, place) VALUES (number, TG_RELID, 1, NEW::text, NEW.ctid);
	ELSIF TG_OP = 'UPDATE' THEN
		INSERT INTO %[1]s (block, relation, copies, image, place) VALUES (number, TG_RELID, 1, NEW::text, NEW.ctid), (number, TG_RELID, -1, OLD::text, NULL);
	ELSIF TG_OP = 'DELETE' THEN
		INSERT INTO %[1]s (block, relation, copies, image) VALUES (number, TG_RELID, -1, OLD::text);
	ELSE
		EXECUTE %[3]s || TG_RELID::regclass || ' t' USING number, TG_RELID;
	END IF;
	RETURN NULL;
END`

// The triggers do nothing for final blocks, nor for anybody else's writes.
const createTriggers = `
CREATE OR REPLACE TRIGGER _weir_undo_ AFTER INSERT OR UPDATE OR DELETE ON %[1]s FOR EACH ROW
	WHEN (current_setting('weir.block', true) <> '') EXECUTE FUNCTION %[2]s();
CREATE OR REPLACE TRIGGER _weir_truncate_ BEFORE TRUNCATE ON %[1]s FOR EACH STATEMENT
	WHEN (current_setting('weir.block', true) <> '') EXECUTE FUNCTION %[2]s()`

func journalBlock(schema string, block uint64) string {
	return fmt.Sprintf(`SELECT set_config('weir.schema', %s, true), set_config('weir.block', '%d', true)`, Literal(schema), block)
}

func qualify(schema, name string) string { return pgx.Identifier{schema, name}.Sanitize() }

// CreateTables makes a new dataset's journal and counts.
func CreateTables(ctx context.Context, tx pgx.Tx, schema string) error {
	_, err := tx.Exec(ctx, fmt.Sprintf(createJournal, qualify(schema, journalName), qualify(schema, headersName))+";\n"+fmt.Sprintf(createCounts, qualify(schema, countsName)))
	return err
}

// DropTriggers takes the journal's off the tables. Only by way of their function can a role that does not own those.
func DropTriggers(ctx context.Context, tx pgx.Tx, schema string) error {
	_, err := tx.Exec(ctx, `DROP FUNCTION IF EXISTS `+qualify(schema, journalName)+`() CASCADE`)
	return err
}

// Limits says what the tables and the role's rights allow.
func (c *Catalog) Limits() ledger.Limits {
	return ledger.Limits{InOrder: "a block may change the rows of earlier ones", FinalOnly: c.whyNoUndo()}
}

// changeable lists the tables with rows that an edit may change, by itself or by what it sets off.
func (c *Catalog) changeable() []*table {
	writable, anySetsOff := map[*table]bool{}, false
	for _, t := range c.tables {
		anySetsOff = anySetsOff || len(t.Reactions)+len(t.Cascades) > 0 || t.Calls
		for _, member := range t.family {
			writable[member] = writable[member] || t.MayWrite
		}
	}
	return slices.DeleteFunc(slices.Clone(c.tables), func(t *table) bool { return t.Kind == "p" || !writable[t] && !anySetsOff })
}

func (c *Catalog) whyNoUndo() string {
	if c.replica {
		return fmt.Sprintf("role %s has session_replication_role set to replica, so the triggers that undo needs do not fire", quote(c.role))
	}
	for _, t := range c.changeable() {
		var why string
		switch role := quote(c.role); {
		case t.Kind == "f":
			why = fmt.Sprintf("an undo cannot restore foreign table %s", t.Quoted)
		case t.RowSecurity:
			why = fmt.Sprintf("row security may hide rows of table %s from an undo by role %s", t.Quoted, role)
		case !t.MayRestore:
			why = fmt.Sprintf("an undo needs SELECT, INSERT and DELETE on table %s, and role %s lacks some of these", t.Quoted, role)
		case !t.Journaled && !t.MayTrigger:
			why = fmt.Sprintf("an undo needs a trigger on table %s, and role %s lacks the right TRIGGER on it", t.Quoted, role)
		case t.Identity == "d" && !t.Owned:
			why = fmt.Sprintf("table %s has no key and no REPLICA IDENTITY FULL, which an undo needs if it is published, and role %s does not own it", t.Quoted, role)
		default:
			why = c.whyNotSilent(t)
		}
		if why != "" {
			return why
		}
	}
	return ""
}

// checkJournaled sends a writer back to Update, which makes the triggers that are missing or else sets the limit.
func (c *Catalog) checkJournaled() error {
	if why := c.whyNoUndo(); why != "" {
		return fmt.Errorf("%w: the dataset can now take final blocks only, because %s", ledger.ErrStale, why)
	}
	if unready := c.unready(); len(unready) > 0 {
		return fmt.Errorf("%w: table %s is not ready for an undo yet", ledger.ErrStale, unready[0].Quoted)
	}
	return nil
}

func (c *Catalog) unready() []*table {
	return slices.DeleteFunc(c.changeable(), func(t *table) bool { return t.Journaled && t.Identity != "d" })
}

// Ready gives the tables what an undo needs, unless the dataset takes final blocks only.
func (c *Catalog) Ready(ctx context.Context, tx pgx.Tx) error {
	journal := qualify(c.schema, journalName)
	truncated := `INSERT INTO ` + journal + ` (block, relation, copies, image) SELECT $1, $2, -1, (t.*)::text FROM ONLY `
	body := fmt.Sprintf(journalFunction, journal, Literal(c.schema), Literal(truncated))
	// It names its schema, which may have been renamed.
	var current bool
	if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_proc WHERE oid = to_regprocedure($1) AND prosrc = $2)`, journal+"()", body).Scan(&current); err != nil {
		return err
	}
	var statements []string
	if !current {
		statements = append(statements, `CREATE OR REPLACE FUNCTION `+journal+`() RETURNS trigger LANGUAGE plpgsql AS `+Literal(body))
	}
	if unready := c.unready(); len(unready) > 0 && c.whyNoUndo() == "" {
		// Every writer begins with _blocks_, so taking that first cannot deadlock with one.
		statements = append(statements, `LOCK TABLE `+qualify(c.schema, schema.BlocksTable)+` IN SHARE ROW EXCLUSIVE MODE`)
		for _, t := range unready {
			if !t.Journaled {
				statements = append(statements, fmt.Sprintf(createTriggers, t.Quoted, journal))
			}
			if t.Identity == "d" {
				statements = append(statements, `ALTER TABLE `+t.Quoted+` REPLICA IDENTITY FULL`)
			}
		}
	}
	if _, err := tx.Exec(ctx, strings.Join(statements, ";\n")); err != nil {
		return fmt.Errorf("give the tables the triggers that undo needs: %w", err)
	}
	return nil
}

// header says how to read one table's images in one block.
type header struct {
	Block    uint64   `json:"block"`
	Relation uint32   `json:"relation"`
	Name     string   `json:"name"`
	Columns  []string `json:"columns"`
	Numbers  []int16  `json:"numbers"`
}

func (h *header) describe(t *table) {
	h.Name, h.Columns, h.Numbers = t.journalName(), []string{}, []int16{}
	for _, c := range t.Columns {
		h.Columns, h.Numbers = append(h.Columns, c.Name), append(h.Numbers, c.Number)
	}
}

// journalName stays the same if the schema is renamed.
func (t *table) journalName() string {
	if t.Name == "" {
		return t.Quoted
	}
	return quote(t.Name)
}

// describeJournal ends the journal of some blocks, with a header for each table that they have changed.
func (c *Catalog) describeJournal(ctx context.Context, tx pgx.Tx, blocks span.Span) error {
	rows, _ := tx.Query(ctx, `SELECT DISTINCT block, relation FROM `+qualify(c.schema, journalName)+within, blocks.Start, blocks.Stop)
	headers, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (h header, err error) {
		if err = row.Scan(&h.Block, &h.Relation); err == nil && c.byOID[h.Relation] != nil {
			h.describe(c.byOID[h.Relation])
		}
		return h, err
	})
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(slices.DeleteFunc(headers, func(h header) bool { return h.Name == "" }))
	if err == nil {
		table := qualify(c.schema, headersName)
		_, err = tx.Exec(ctx, `INSERT INTO `+table+` SELECT * FROM json_populate_recordset(NULL::`+table+`, $1::json)`, string(encoded))
	}
	return err
}

// journalOf returns what the journal has of some blocks and of the tables that are still there, the last block first.
func (c *Catalog) journalOf(ctx context.Context, tx pgx.Tx, start, stop uint64) (journal []images, _ error) {
	rows, _ := tx.Query(ctx, `SELECT block, relation, name, columns, numbers FROM `+qualify(c.schema, headersName)+within+` ORDER BY block DESC, relation`, start, stop)
	headers, err := pgx.CollectRows(rows, pgx.RowToStructByPos[header])
	for _, h := range headers {
		if m, exists := c.imagesOf(h); exists {
			journal = append(journal, m)
		}
	}
	return journal, err
}

// Prune empties the journal of some blocks.
func Prune(ctx context.Context, tx pgx.Tx, schema string, blocks span.Span) error {
	_, err := tx.Exec(ctx, `WITH entries AS (DELETE FROM `+qualify(schema, journalName)+within+`) DELETE FROM `+qualify(schema, headersName)+within, blocks.Start, blocks.Stop)
	if err != nil {
		return fmt.Errorf("prune the journal: %w", err)
	}
	return nil
}
