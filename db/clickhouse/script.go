package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
)

// scriptStatement is one statement of a user's script.
type scriptStatement struct {
	text string
	line int
}

func splitScript(script string) (statements []scriptStatement) {
	all := append(tokenize(script), token{text: ";"})
	for len(all) > 0 {
		end := slices.IndexFunc(all, func(t token) bool { return t.text == ";" })
		if end > 0 {
			start := all[0].end - len(all[0].text)
			statements = append(statements, scriptStatement{script[start:all[end-1].end], 1 + strings.Count(script[:start], "\n")})
		}
		all = all[end+1:]
	}
	return statements
}

// SetUp implements db.Editor.
func (click *Database) SetUp(ctx context.Context, schema string, script db.Script, update func(*ledger.Ledger) error) (*ledger.Ledger, error) {
	u := updater{dataset: dataset{name: schema}, click: click, rowsAccepted: true, update: func(l *ledger.Ledger) error {
		err := update(l)
		l.NoteScript(script.Sum())
		return err
	}}
	err := click.conns.with(ctx, func(c *conn) error {
		u.conn = c
		now, err := u.read(ctx)
		if err != nil || now.HasRun(script.Sum()) {
			if err == nil && script.Text != "" {
				click.conns.log.InfoContext(ctx, "the dataset has run this script before, so it is not run again", "script", script.Name)
			}
			return err
		}
		if _, err := now.Plan(db.NextEpoch(now.Epoch), update); err != nil {
			return err
		}
		if u.replicas, err = click.replicasOf(ctx, u.dataset, now); err != nil {
			return err
		}
		if !now.Exists() && !script.KeepRows {
			if err := u.checkEmpty(ctx); err != nil {
				return err
			}
		}
		return u.runScript(ctx, script)
	})
	if err != nil {
		return nil, err
	}
	return u.commit(ctx)
}

// checkEmpty refuses a database in which a table of the user's has rows.
func (d dataset) checkEmpty(ctx context.Context) error {
	filled, err := d.texts(ctx, `SELECT name FROM system.tables WHERE `+d.usersTables()+` AND engine LIKE '%MergeTree' AND total_rows > 0 ORDER BY name`)
	if len(filled) > 0 {
		return ledger.Refusef("table %s holds rows that no ledger accounts for: if `substreams sink` wrote them, run `weir adopt`; else use another --schema, or, if no block that "+
			"you will load has been applied to them, run `weir setup --keep-rows`", d.table(filled[0]))
	}
	return err
}

// runScript runs a script in the dataset's database, and readies the tables that it names for replays.
func (d dataset) runScript(ctx context.Context, script db.Script) (err error) {
	if err := d.createDatabase(ctx); err != nil {
		return err
	}
	// A connection of its own, since a script may change its session.
	if d.conn, err = d.conns.dialInto(ctx, d.name); err != nil {
		return err
	}
	defer d.close()
	var created []tableID
	for _, s := range splitScript(script.Text) {
		if err := d.execAll(ctx, []string{s.text}); err != nil {
			return ledger.Refusef("%s, line %d: %w (the statements before it have taken effect)", script.Name, s.line, err)
		}
		t := tokenize(s.text)
		if id, _ := t.subject(); t.is(0, "CREATE", "REPLACE") && id.name != "" {
			created = append(created, id.in(d.name))
		}
	}
	tables, err := d.readCatalog(ctx, d.usersTables())
	if err != nil {
		return err
	}
	for _, id := range created {
		t := tables.byID[id]
		if t != nil && t.engine == "MaterializedView" && strings.HasPrefix(t.target.name, innerPrefix) {
			t = tables.byID[t.target]
		}
		if t != nil && t.isMergeTree() && ownWindow(t.engine, t.definition) < leastWindow {
			if err := d.execAll(ctx, []string{t.prepare()}); err != nil {
				return fmt.Errorf("have table %s drop repeated inserts: %w", t, err)
			}
		}
	}
	return nil
}
