package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
)

// maxReason bounds a failure's text, which quotes a key and goes into the ledger.
const maxReason = 1000

// pass is a db.Pass that holds its lock.
type pass struct {
	db.Pass
	pg    *Database
	found catalog

	mu          sync.Mutex
	report      func(*loaderv1.PassProgress)
	done, total int
	failures    []ledger.Failure
}

// RunPass implements db.Constrainer.
func (pg *Database) RunPass(ctx context.Context, asked db.Pass, report func(*loaderv1.PassProgress)) error {
	p := &pass{Pass: asked, pg: pg, report: report}
	waiting := func() { p.say("waiting for another loader's pass on this schema to end") }
	return classify(pg.withPassLock(ctx, p.Schema, waiting, p.run))
}

func (p *pass) run(ctx context.Context) error {
	l, err := p.pg.Read(ctx, p.Schema)
	if err != nil || p.Goal == db.BuildIfDue && (!l.Constraints.AwaitsAuto() || !l.CaughtUp()) {
		return err
	}
	if p.found, err = readCatalog(ctx, p.pg.conns, p.Schema); err != nil {
		return err
	}
	all, err := p.pg.constraintsIn(ctx, p.Schema, l.Dataset)
	if err != nil {
		return err
	}
	work := slices.DeleteFunc(all, func(c constraint) bool { return !p.needs(c) })
	p.total = len(work)
	links := slices.IndexFunc(work, func(c constraint) bool { return c.variety == foreignKey })
	if links < 0 {
		links = len(work)
	}
	waves := [][]constraint{work[:links], work[links:]}
	if p.Goal == db.DropAll {
		slices.Reverse(waves)
		if err := p.settle(ctx); err != nil { // Or auto would build what an unfinished drop has removed.
			return err
		}
	}
	for _, wave := range waves {
		if err := p.runWave(ctx, wave); err != nil {
			return err
		}
	}
	if p.Goal == db.BuildBlockIndexes {
		return nil
	}
	if p.Goal != db.DropAll {
		if err := p.pg.Analyze(ctx, p.Schema, l.Dataset); err != nil {
			return err
		}
	}
	if err := p.settle(ctx); err != nil {
		return err
	}
	p.say(fmt.Sprintf("the pass has ended: %d done, %d failed", p.total-len(p.failures), len(p.failures)))
	return nil
}

func (p *pass) needs(c constraint) bool {
	state := p.found.state(c)
	unfinished := state == loaderv1.Constraint_STATE_UNFINISHED
	if p.Goal == db.DropAll {
		return c.variety != blockIndex && (unfinished || state == loaderv1.Constraint_STATE_PRESENT)
	}
	return (unfinished || state == loaderv1.Constraint_STATE_ABSENT) && (c.variety == blockIndex || p.Goal != db.BuildBlockIndexes)
}

// runWave works on tables side by side, and on each table's constraints in
// turn: two concurrent builds on one table would wait for each other.
func (p *pass) runWave(ctx context.Context, wave []constraint) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(p.Parallelism, 1))
	begun := map[string]bool{}
	for _, first := range wave {
		if !begun[first.table] {
			begun[first.table] = true
			ofTable := slices.DeleteFunc(slices.Clone(wave), func(c constraint) bool { return c.table != first.table })
			group.Go(func() error { return p.runTable(ctx, ofTable) })
		}
	}
	return group.Wait()
}

func (p *pass) runTable(ctx context.Context, constraints []constraint) error {
	conn, hangUp, err := p.pg.dial(ctx)
	if err != nil {
		return err
	}
	defer hangUp()
	b := builder{conn: conn, schema: p.Schema, workMem: p.WorkMem, say: p.say}
	for _, c := range constraints {
		step, doing, did, state := b.build, "building", "built", loaderv1.Constraint_STATE_PRESENT
		if p.Goal == db.DropAll || c.disabled {
			step, doing, did, state = b.drop, "dropping", "dropped", loaderv1.Constraint_STATE_ABSENT
		}
		what := fmt.Sprintf("%s.%s, %s", c.table, c.name, c)
		p.say(doing + " " + what)
		began := time.Now()
		err := step(ctx, c)
		result, message := c.describe(state), did+" "+what
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && !conn.IsClosed() && ctx.Err() == nil {
			after, err := b.readCatalog(ctx)
			if err != nil {
				return err
			}
			result.State, result.Failure = after.state(c), reasonOf(refusal)
			message = fmt.Sprintf("failed at %s %s: %s", doing, what, result.GetFailure())
		} else if err != nil {
			return err
		}
		p.finish(&loaderv1.PassProgress{Message: message, Constraint: result, Took: durationpb.New(time.Since(began))})
	}
	return nil
}

// reasonOf has the server's detail, which names an offending key.
func reasonOf(err *pgconn.PgError) string {
	reason := strings.TrimSuffix(err.Message+": "+err.Detail, ": ")
	return strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "")
}

func (p *pass) say(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report(&loaderv1.PassProgress{Message: message, Done: uint32(p.done), Total: uint32(p.total)})
}

func (p *pass) finish(progress *loaderv1.PassProgress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done++
	if c := progress.GetConstraint(); c.GetFailure() != "" {
		p.failures = append(p.failures, ledger.Failure{Table: c.GetTable(), Name: c.GetName(), Reason: c.GetFailure()})
	}
	progress.Done, progress.Total = uint32(p.done), uint32(p.total)
	p.report(progress)
}

func (p *pass) settle(ctx context.Context) error {
	_, err := p.pg.Update(ctx, p.Schema, func(l *ledger.Ledger) error {
		if !l.Exists() {
			return ledger.ErrNoDataset
		}
		l.Constraints.Settled, l.Constraints.Failures = true, p.failures
		return nil
	})
	return err
}

// Analyze implements db.Constrainer. It passes over a table that a pass is
// working on, and which that pass will analyze.
func (pg *Database) Analyze(ctx context.Context, schemaName string, d ledger.Dataset) error {
	var tables []string
	if edits.In(d.Layout) {
		if err := pg.transact(ctx, func(tx pgx.Tx) error {
			found, err := pg.editor.Catalog(ctx, tx, schemaName)
			if err == nil {
				tables = found.Tables()
			}
			return err
		}); err != nil {
			return err
		}
	}
	for _, table := range edits.Stored(d.Layout).Tables {
		tables = append(tables, tableName(schemaName, table))
	}
	for _, table := range tables {
		analyze := func(tx pgx.Tx) error { return execAll(ctx, tx, `ANALYZE (SKIP_LOCKED) `+table) }
		if err := pg.transact(ctx, analyze); err != nil {
			return err
		}
	}
	return nil
}
