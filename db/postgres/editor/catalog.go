package editor

import (
	"context"
	_ "embed"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/pkg/ledger"
)

// Members defines member: the user's tables in schema $1, with their partitions and children, wherever those are.
const Members = `WITH RECURSIVE member (oid) AS (
	SELECT c.oid FROM pg_class c WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1)
		AND relkind IN ('r', 'p') AND relname <> '_blocks_' AND NOT starts_with(relname, '_weir_')
		AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e' OFFSET 0)
	UNION SELECT inhrelid FROM member JOIN pg_inherits ON inhparent = member.oid) `

//go:embed catalog.sql
var catalogQuery string

// versionQuery is cheap, and its answer changes with every row of the catalog that describes a member.
const versionQuery = Members + `SELECT md5(concat(string_agg(concat(c.oid, ' ', c.xmin,
	ARRAY(SELECT concat(xmin, CASE WHEN atttypid >= 16384 THEN (SELECT xmin FROM pg_type WHERE oid = atttypid) END)
		FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
	ARRAY(SELECT xmin FROM pg_attrdef WHERE adrelid = c.oid ORDER BY oid),
	ARRAY(SELECT xmin FROM pg_constraint WHERE conrelid = c.oid ORDER BY oid),
	ARRAY(SELECT xmin FROM pg_index WHERE indrelid = c.oid ORDER BY indexrelid),
	ARRAY(SELECT xmin FROM pg_trigger WHERE tgrelid = c.oid ORDER BY oid),
	ARRAY(SELECT xmin FROM pg_rewrite WHERE ev_class = c.oid ORDER BY oid)), '' ORDER BY c.oid)))
	FROM member JOIN pg_class c USING (oid)`

// settings make texts mean the same on every server, and let the user's triggers find the schema's tables.
const settings = `SELECT set_config('TimeZone', 'UTC', true), set_config('DateStyle', 'ISO, MDY', true),
	set_config('IntervalStyle', 'postgres', true), set_config('extra_float_digits', '3', true), set_config('jit', 'off', true),
	set_config('search_path', concat_ws(', ', quote_ident($1), nullif(current_setting('search_path'), '')), true)`

// Catalog is a schema's tables at one moment. It never changes, so goroutines may share it.
type Catalog struct {
	schema, version string
	tables          []*table
	byName          map[string]*table
	byOID           map[uint32]*table
	// deferred lists the constraints that wait for the end of a transaction, for SET CONSTRAINTS.
	deferred string

	role string
	// replica says that the role's sessions fire no ordinary trigger, and maySilence that it may make them so.
	replica, maySilence bool
}

// facts is a row of catalog.sql.
type facts struct {
	OID uint32
	// Name is empty for a partition or child in another schema.
	Name, Quoted string
	// Kind is r for a table that holds rows, p for a partitioned one, and f for a foreign one.
	Kind    string
	Parents []uint32
	Columns []*column

	// Rivalry says that rows with different keys can exclude each other, and LateKey that the primary key is deferrable.
	Rivalry, LateKey bool
	// Checked says that an expression is computed over each row, and may fail.
	Checked bool
	// Links are the tables at the other end of its foreign keys, either way, and the sequences that it draws on.
	Links []uint32
	// Calls says that a default or a check calls a function which may read or write tables.
	Calls     bool
	Reactions []reaction
	// Cascades are the foreign keys that do more than check, when a row of this table changes.
	Cascades []cascade
	Deferred []string

	Journaled bool
	// Identity is its REPLICA IDENTITY, or empty if that is a primary key. With d, a published table refuses deletes.
	Identity                                                      string
	Owned, MayRead, MayWrite, MayRestore, MayTrigger, RowSecurity bool
}

// reaction is a user's trigger or rule.
type reaction struct {
	// Object is TRIGGER or RULE. Mode is O, R or A: it fires in an ordinary session, in a replica's, or always.
	Object, Name, Mode string
}

type cascade struct {
	Name     string
	OnDelete bool
}

type table struct {
	facts
	byName map[string]*column
	key    []*column
	// family is the table with its partitions and children.
	family []*table
	freedom
}

// Catalog readies a transaction for the schema's tables, and returns them as they are now.
func (ed *Editor) Catalog(ctx context.Context, tx pgx.Tx, schema string) (*Catalog, error) {
	var version string
	var batch pgx.Batch
	batch.Queue(settings, schema)
	batch.Queue(versionQuery, schema).QueryRow(func(row pgx.Row) error { return row.Scan(&version) })
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	if cached, ok := ed.catalogs.Load(schema); ok && cached.(*Catalog).version == version {
		return cached.(*Catalog), nil
	}
	c := &Catalog{schema: schema, version: version, byName: map[string]*table{}, byOID: map[uint32]*table{}}
	if err := c.read(ctx, tx); err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	ed.catalogs.Store(schema, c)
	return c, nil
}

// Forget has the catalog read anew, with what its version does not show: the role's own rights.
func (ed *Editor) Forget(schema string) { ed.catalogs.Delete(schema) }

func (c *Catalog) read(ctx context.Context, tx pgx.Tx) error {
	rows, _ := tx.Query(ctx, Members+catalogQuery, c.schema)
	found, err := pgx.CollectRows(rows, pgx.RowTo[facts])
	if err != nil {
		return err
	}
	var deferred []string
	for _, f := range found {
		t := &table{facts: f, byName: map[string]*column{}}
		for i, col := range t.Columns {
			col.prepare(i)
			if t.byName[col.Name] = col; col.InKey {
				t.key = append(t.key, col)
			}
		}
		if c.tables, c.byOID[t.OID] = append(c.tables, t), t; t.Name != "" {
			c.byName[t.Name] = t
		}
		deferred = append(deferred, t.Deferred...)
	}
	c.deferred = strings.Join(deferred, ", ")
	c.findFreedoms()

	if err := tx.QueryRow(ctx, `SELECT current_user::text, current_setting('session_replication_role') = 'replica'`).Scan(&c.role, &c.replica); err != nil {
		return err
	}
	// Hosted servers give this right in ways of their own, so only trying tells.
	c.maySilence, err = succeeds(ctx, tx, silence)
	return err
}

// checkUnchanged makes sure, now that the transaction has its locks, that it has worked on the tables which c describes.
func (ed *Editor) checkUnchanged(ctx context.Context, tx pgx.Tx, c *Catalog, journaled bool) error {
	now, err := ed.Catalog(ctx, tx, c.schema)
	if err != nil || now == c {
		return err
	}
	var changed []uint32
	for _, t := range now.tables {
		if was := c.byOID[t.OID]; was == nil && journaled || was != nil && !reflect.DeepEqual(was.facts, t.facts) {
			changed = append(changed, t.OID)
		}
	}
	// One that this transaction has not written to does not matter. One that its own triggers have changed would be at every try.
	var written, byTrigger *string
	if err := tx.QueryRow(ctx, `SELECT min(relation::regclass::text), min(relation::regclass::text) FILTER (WHERE mode = 'AccessExclusiveLock') FROM pg_locks
		WHERE pid = pg_backend_pid() AND relation = ANY ($1::oid[]) AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')`, changed).Scan(&written, &byTrigger); err != nil {
		return err
	}
	switch {
	case byTrigger != nil && journaled:
		return ledger.Refusef("a trigger makes or alters table %s, which no undo can take back: do that beforehand, or give --final-blocks-only", *byTrigger)
	case byTrigger == nil && written != nil:
		return fmt.Errorf("%w: table %s has just changed", ledger.ErrStale, *written)
	}
	return nil
}

// Tables lists the schema's own tables as a statement names them, without their partitions.
func (c *Catalog) Tables() (names []string) {
	for _, t := range c.tables {
		if t.Name != "" && !slices.ContainsFunc(t.Parents, func(parent uint32) bool { return c.byOID[parent] != nil && c.byOID[parent].Kind == "p" }) {
			names = append(names, t.Quoted)
		}
	}
	return names
}

// CheckEmpty refuses rows. If another sink has written them, a run would apply their blocks a second time.
func (c *Catalog) CheckEmpty(ctx context.Context, tx pgx.Tx) error {
	for _, t := range c.tables {
		var hasRows bool
		if t.MayRead {
			if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+t.Quoted+`)`).Scan(&hasRows); err != nil {
				return fmt.Errorf("look into table %s: %w", t.Quoted, err)
			}
		}
		if hasRows {
			return ledger.Refusef("table %s holds rows that no ledger accounts for: if `substreams sink` wrote them, run `weir adopt`; else use another --schema, or, if no block that "+
				"you will load has been applied to them, run `weir setup --keep-rows`", t.Quoted)
		}
	}
	return nil
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// Literal makes any text safe in a statement that can have no parameter.
func Literal(text string) string {
	return `E'` + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + `'`
}
