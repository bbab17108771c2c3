package editor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/pkg/schema"
)

// countsName is the table that says how many rows each of the others should have.
const countsName = "_weir_counts_"

const blocksName = schema.BlocksTable

const createCounts = `CREATE TABLE %s (
	name TEXT PRIMARY KEY, relation OID NOT NULL, file OID NOT NULL, row_count BIGINT NOT NULL, doubt TEXT NOT NULL, amended BOOLEAN NOT NULL)`

// count is a row of that table. A table gets one when a block first adds or removes a row there.
type count struct {
	Name     string
	Relation uint32
	// File is the one that the table had when it was last counted.
	File uint32
	Rows int64
	// Doubt is why Rows means nothing, worded to follow "since".
	Doubt string
	// Amended says that the table also has changes which no block has made.
	Amended bool
}

// meter is what the server has counted of this session's writes to a table. It may include those of earlier transactions.
type meter struct {
	OID, File                  uint32
	Name, Quoted               string
	Inserted, Deleted, Updated int64
	// Blind is why this role or server cannot count its rows, worded to follow "since".
	Blind string
}

const metersQuery = Members + `SELECT c.oid, c.relfilenode,
	CASE nspname WHEN $1 THEN quote_ident(relname) ELSE format('%I.%I', nspname, relname) END, format('%I.%I', nspname, relname),
	pg_stat_get_xact_tuples_inserted(c.oid), pg_stat_get_xact_tuples_deleted(c.oid), pg_stat_get_xact_tuples_updated(c.oid),
	CASE WHEN relam <> (SELECT oid FROM pg_am WHERE amname = 'heap') THEN 'it is no ordinary table'
		WHEN NOT has_table_privilege(c.oid, 'SELECT') OR row_security_active(c.oid) THEN format('role %I may not read all of it', current_user)
		ELSE '' END
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relkind <> 'p' AND c.oid = ANY (ARRAY(SELECT oid FROM member) || to_regclass(quote_ident($1) || '.` + blocksName + `')::oid) ORDER BY 3`

// usersFunctions is those, in any schema, that a trigger may call and that are written in a procedural language or SQL.
const usersFunctions = `(SELECT p.oid, lanname, provolatile, coalesce(pg_get_function_sqlbody(p.oid), prosrc) AS body FROM pg_proc p JOIN pg_language l ON l.oid = prolang
	WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal') AND NOT starts_with(proname, '_weir_')
		AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = p.tableoid AND objid = p.oid AND deptype = 'e')) f`

// The server also counts the rows that a function writes and takes back.
const doubtQuery = `SELECT CASE WHEN NOT current_setting('track_counts')::bool THEN 'the server had track_counts off'
	WHEN $1::bool THEN coalesce((SELECT format('a trigger may have called %s, which can take back what it writes', min(oid::regprocedure::text))
		FROM ` + usersFunctions + ` WHERE lanname NOT IN ('sql', 'plpgsql') OR regexp_replace(body, 'raise\s+exception', '', 'gi') ~* '\mexception\M' HAVING count(*) > 0), '')
	ELSE '' END, current_setting('track_counts')::bool`

func readMeters(ctx context.Context, tx pgx.Tx, schema string) ([]meter, error) {
	rows, _ := tx.Query(ctx, metersQuery, schema)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[meter])
}

// tally is a schema's tables, with their counts.
type tally struct {
	tx     pgx.Tx
	table  string
	meters []meter
	// counts are by the OID that their table has now, and gone are those that have no table.
	counts map[uint32]count
	gone   []count
}

func readTally(ctx context.Context, tx pgx.Tx, schema string) (t tally, err error) {
	t = tally{tx: tx, table: qualify(schema, countsName), counts: map[uint32]count{}}
	if t.meters, err = readMeters(ctx, tx, schema); err != nil {
		return t, err
	}
	rows, _ := tx.Query(ctx, `SELECT name, relation, file, row_count, doubt, amended FROM `+t.table+` ORDER BY name`)
	if t.gone, err = pgx.CollectRows(rows, pgx.RowToStructByPos[count]); err != nil {
		return t, err
	}
	// As in the journal, a name outlives a dump, and an OID a rename.
	byName, byOID := map[string]uint32{}, map[uint32]uint32{}
	for _, m := range t.meters {
		byName[m.Name], byOID[m.OID] = m.OID, m.OID
	}
	take := func(oid uint32, c count) bool {
		if _, taken := t.counts[oid]; taken || oid == 0 {
			return false
		}
		t.counts[oid] = c
		return true
	}
	t.gone = slices.DeleteFunc(t.gone, func(c count) bool { return take(byName[c.Name], c) })
	t.gone = slices.DeleteFunc(t.gone, func(c count) bool { return take(byOID[c.Relation], c) })
	return t, nil
}

// watch runs write, and returns the tally after it with the meters from before.
func watch(ctx context.Context, tx pgx.Tx, schema string, write func() error) (tally, map[uint32]meter, error) {
	meters, err := readMeters(ctx, tx, schema)
	if err == nil {
		err = write()
	}
	if err != nil {
		return tally{}, nil, err
	}
	before := map[uint32]meter{}
	for _, m := range meters {
		before[m.OID] = m
	}
	after, err := readTally(ctx, tx, schema)
	return after, before, err
}

// Counting runs write, which applies or undoes blocks, and moves the counts by what it has added and removed.
func (ed *Editor) Counting(ctx context.Context, tx pgx.Tx, schema string, write func() error) error {
	t, before, err := watch(ctx, tx, schema, write)
	if err != nil {
		return err
	}
	c, err := ed.lastCatalog(ctx, tx, schema)
	if err != nil {
		return err
	}
	var doubt string
	var metered bool
	if err := tx.QueryRow(ctx, doubtQuery, c.runsCode()).Scan(&doubt, &metered); err != nil {
		return err
	}
	var updates pgx.Batch
	for _, m := range t.meters {
		was := before[m.OID]
		emptied, err := t.hasRewritten(ctx, was, m)
		if err != nil {
			return err
		}
		if metered && !emptied && m.Inserted == was.Inserted && m.Deleted == was.Deleted {
			continue
		}
		added, why := m.Inserted-was.Inserted-(m.Deleted-was.Deleted), cmp.Or(m.Blind, doubt)
		if metered && m.Name == blocksName {
			why = m.Blind // No trigger writes there.
		}
		switch old, counted := t.counts[m.OID]; {
		case !counted && why != "":
			updates.Queue(`INSERT INTO `+t.table+` VALUES ($1, $2, $3, 0, $4, true)`, m.Name, m.OID, m.File, why)
		case !counted:
			updates.Queue(`INSERT INTO `+t.table+` SELECT $1::text, $2::oid, $3::oid, count(*), '', count(*) <> $4 FROM ONLY `+m.Quoted, m.Name, m.OID, m.File, added)
		case emptied && m.Blind == "":
			updates.Queue(t.recount(m, "false"), old.Name)
		default:
			updates.Queue(`UPDATE `+t.table+` SET name = $2, relation = $3, row_count = row_count + $4, doubt = coalesce(nullif(doubt, ''), $5) WHERE name = $1`,
				old.Name, m.Name, m.OID, added, why)
		}
	}
	return t.store(ctx, &updates)
}

// Amending runs a user's script, and takes what that does to the tables for right.
func Amending(ctx context.Context, tx pgx.Tx, schema string, script func() error) error {
	t, before, err := watch(ctx, tx, schema, script)
	if err != nil {
		return err
	}
	var updates pgx.Batch
	for _, m := range t.meters {
		if old, counted := t.counts[m.OID]; counted && m != before[m.OID] && m.Blind == "" {
			updates.Queue(t.recount(m, "true"), old.Name)
		}
	}
	for _, m := range before {
		for _, c := range t.gone {
			if c.Name == m.Name {
				updates.Queue(`DELETE FROM `+t.table+` WHERE name = $1`, c.Name)
			}
		}
	}
	return t.store(ctx, &updates)
}

func (t tally) store(ctx context.Context, updates *pgx.Batch) error {
	if err := t.tx.SendBatch(ctx, updates).Close(); err != nil {
		return fmt.Errorf("count the tables' rows: %w", err)
	}
	return nil
}

// hasRewritten reports whether this transaction has given a table a new file, as TRUNCATE does. The meters then say nothing.
func (t tally) hasRewritten(ctx context.Context, was, is meter) (ours bool, err error) {
	if was.File != is.File {
		err = t.tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation = $1 AND mode = 'AccessExclusiveLock')`, is.OID).Scan(&ours)
	}
	return ours, err
}

// recount returns the statement that puts count $1 right. It adds the difference that its snapshot
// shows, and so keeps what a writer commits meanwhile. amends is a condition, which may use that difference.
func (t tally) recount(m meter, amends string) string {
	return fmt.Sprintf(`UPDATE %[1]s SET row_count = row_count + difference, file = %[4]d, doubt = '', amended = amended OR %[3]s
		FROM (SELECT (SELECT count(*) FROM ONLY %[2]s) - row_count AS difference FROM %[1]s WHERE name = $1 OFFSET 0) found WHERE name = $1`, t.table, m.Quoted, amends, m.File)
}

// lastCatalog spares the server the question whether the one that a write has just used still holds.
func (ed *Editor) lastCatalog(ctx context.Context, tx pgx.Tx, schema string) (*Catalog, error) {
	if cached, ok := ed.catalogs.Load(schema); ok {
		return cached.(*Catalog), nil
	}
	return ed.Catalog(ctx, tx, schema)
}

// runsCode reports whether an edit may set off code of the user's.
func (c *Catalog) runsCode() bool {
	return slices.ContainsFunc(c.tables, func(t *table) bool { return len(t.Reactions) > 0 || t.Calls })
}
