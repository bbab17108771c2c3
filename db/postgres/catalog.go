package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// catalogQuery lists a schema's indexes and foreign keys. An index that is
// partial, on expressions or no B-tree has no columns here: it stands in for nothing.
const catalogQuery = `
SELECT t.relname::text, x.relname::text, i.indisvalid, i.indisunique,
	EXISTS (SELECT FROM pg_constraint WHERE conindid = x.oid AND contype IN ('p', 'u')),
	ARRAY(SELECT a.attname::text FROM unnest(i.indkey) WITH ORDINALITY k (num, place)
		JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = k.num
		WHERE k.place <= i.indnkeyatts AND i.indpred IS NULL AND i.indexprs IS NULL AND am.amname = 'btree' ORDER BY k.place),
	''
FROM pg_index i JOIN pg_class t ON t.oid = i.indrelid JOIN pg_class x ON x.oid = i.indexrelid
	JOIN pg_am am ON am.oid = x.relam JOIN pg_namespace n ON n.oid = t.relnamespace
WHERE n.nspname = $1
UNION ALL
SELECT t.relname::text, c.conname::text, c.convalidated, false, true,
	ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = t.oid AND attnum = ANY (c.conkey)),
	p.relname::text
FROM pg_constraint c JOIN pg_class t ON t.oid = c.conrelid JOIN pg_class p ON p.oid = c.confrelid
	JOIN pg_namespace n ON n.oid = t.relnamespace
WHERE n.nspname = $1 AND c.contype = 'f'`

// object is a row of catalogQuery.
type object struct {
	Table, Name                 string
	Valid, Unique, IsConstraint bool
	Columns                     []string
	Parent                      string
}

// catalog is a schema's objects, by table.
type catalog map[string][]object

// querier is the connections, one of them, or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

func readCatalog(ctx context.Context, q querier, schemaName string) (catalog, error) {
	rows, _ := q.Query(ctx, catalogQuery, schemaName)
	objects, err := pgx.CollectRows(rows, pgx.RowToStructByPos[object])
	found := catalog{}
	for _, o := range objects {
		found[o.Table] = append(found[o.Table], o)
	}
	return found, err
}

// find knows a constraint by table and name together: every table has an fk_block.
func (cat catalog) find(table, name string) (object, bool) {
	i := slices.IndexFunc(cat[table], func(o object) bool { return o.Name == name })
	if i < 0 {
		return object{}, false
	}
	return cat[table][i], true
}

// own returns the object that Weir made for c, or began to. One that has only its name is somebody else's.
func (cat catalog) own(c constraint) (object, bool) {
	o, ok := cat.find(c.table, c.name)
	return o, ok && (c.definition != "" || o.does(c))
}

func (o object) does(c constraint) bool {
	return c.definition == "" && slices.Equal(o.Columns, c.columns) && o.Parent == c.parent && (o.Unique || !c.isKey())
}

func (cat catalog) state(c constraint) loaderv1.Constraint_State {
	o, own := cat.own(c)
	// Weir's own keys do not count for an index, since a drop would take them away.
	standsIn := func(o object) bool { return o.Valid && o.does(c) && (c.isKey() || !o.Unique) }
	switch {
	case own && o.Valid && (o.IsConstraint || !c.isKey()) && (c.users == nil || !c.users.aside):
		return loaderv1.Constraint_STATE_PRESENT
	case own:
		return loaderv1.Constraint_STATE_UNFINISHED
	case slices.ContainsFunc(cat[c.table], standsIn):
		return loaderv1.Constraint_STATE_PROVIDED
	case c.disabled:
		return loaderv1.Constraint_STATE_DISABLED
	}
	return loaderv1.Constraint_STATE_ABSENT
}

func (c constraint) describe(state loaderv1.Constraint_State) *loaderv1.Constraint {
	return &loaderv1.Constraint{Table: c.table, Name: c.name, Definition: c.String(), State: state}
}

// Survey implements db.Constrainer.
func (pg *Database) Survey(ctx context.Context, schemaName string, d ledger.Dataset) (survey db.Survey, err error) {
	// In this order, a pass that ends in between is not seen as ended with work left.
	if survey.Running, err = passIsRunning(ctx, pg.conns, schemaName); err != nil {
		return survey, classify(err)
	}
	found, err := readCatalog(ctx, pg.conns, schemaName)
	if err != nil {
		return survey, classify(err)
	}
	all, err := pg.constraintsIn(ctx, schemaName, d)
	if err != nil {
		return survey, classify(err)
	}
	for _, c := range all {
		described := c.describe(found.state(c))
		for _, failure := range d.Constraints.Failures {
			if failure.Table == c.table && failure.Name == c.name {
				described.Failure = failure.Reason
			}
		}
		if c.variety == blockIndex {
			survey.BlockIndexes = append(survey.BlockIndexes, described)
		} else {
			survey.Constraints = append(survey.Constraints, described)
		}
	}
	return survey, nil
}

// constrainNewTables gives tables that are still empty what the policy does not let wait.
func constrainNewTables(ctx context.Context, tx pgx.Tx, schemaName string, change ledger.Change, extras db.Extras) error {
	if len(change.Layout.Tables) == 0 {
		return nil
	}
	found, err := readCatalog(ctx, tx, schemaName)
	if err != nil {
		return err
	}
	isNew := func(table string) bool {
		return slices.ContainsFunc(change.Layout.Tables, func(t schema.Table) bool { return t.PostgresName() == table })
	}
	for _, c := range constraintsOf(change.After.Dataset, extras) {
		// An older parent may lack its key, so a link to one is left to a pass.
		due := c.comesWithTable(change.After.Constraints) && isNew(c.table) && (c.variety != foreignKey || isNew(c.parent))
		if due && found.state(c) == loaderv1.Constraint_STATE_ABSENT {
			if _, err := tx.Exec(ctx, c.create(schemaName)); err != nil {
				return err
			}
		}
	}
	return nil
}
