package clickhouse

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ClickHouse/ch-go"
	"golang.org/x/sync/errgroup"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// repeatable makes an insert the same each time, in the table and in every view, so that each drops what it has already.
// A token names a view's blocks by their order, so those must be cut and ordered alike.
var repeatable = settingsOf(
	"insert_deduplicate", "1", "deduplicate_insert", "enable", "deduplicate_blocks_in_dependent_materialized_views", "1",
	"materialized_views_ignore_errors", "0", "ignore_materialized_views_with_dropped_target_table", "0",
	"max_threads", "1", "max_insert_threads", "1", "parallel_view_processing", "0", "input_format_parallel_parsing", "0",
	"max_block_size", "65409", "max_insert_block_size", "1048449", "min_insert_block_size_rows", "1048449", "min_insert_block_size_bytes", "268402944",
	"collect_hash_table_stats_during_aggregation", "0", "group_by_two_level_threshold_bytes", "0",
	"max_bytes_before_external_group_by", "0", "max_bytes_ratio_before_external_group_by", "0",
)

// impatient has the server close a connection that says nothing for a while. No fence guards a user's table, so
// this is what keeps a loader that stalls after its intent from waking up when the token has left the window.
var impatient = settingsOf("idle_connection_timeout", "20")

func settingsOf(pairs ...string) (settings []ch.Setting) {
	for pair := range slices.Chunk(pairs, 2) {
		settings = append(settings, ch.Setting{Key: pair[0], Value: pair[1]})
	}
	return settings
}

// appender writes one segment where no row can be taken back. It takes the pieces a batch at a time: it adds them to
// the range's intent, and then inserts each under a token that names the intent and the piece. The record closes the intent.
//
// Whoever finds an intent does the same. Pieces must have the checksums that it lists, those that are
// done are passed over, and of the others each table keeps what it lacks.
type appender struct {
	dataset
	click   *Database
	segment db.Segment

	tables  *catalog
	windows map[tableID]window
	quorum  []ch.Setting
	// anyOrder says that inserts may go side by side: no view looks into another table, and a fence stops a late one on any connection.
	anyOrder bool
	// others are the ranges of other writers.
	others []ledger.Range
	// record is the range's as it is stored, and save replaces it unless the attempt has ended.
	record ledger.Range
	save   func(ledger.Range) error
	lease  lease
}

func (a *appender) run(ctx context.Context, now state) (ledger.Range, error) {
	step := a.segment.Step
	if err := now.CheckDoubt(); err != nil {
		return ledger.Range{}, err
	}
	if !step.Undone().Empty() {
		after, err := a.update(ctx, func(l *ledger.Ledger) error { return l.UndoInDoubt(step) })
		if err != nil {
			return ledger.Range{}, err
		}
		record, _ := after.RangeAt(step.To.Next)
		return record, nil
	}
	if a.replicas != nil {
		return a.runOnReplicas(ctx, now)
	}
	return a.click.leased(ctx, a.dataset, now, step, func(now state, t *tenure, next ledger.Range) error {
		a.lease, a.save = t.lease, func(r ledger.Range) error { return a.writeRecord(ctx, t, slotRecord{Range: r}) }
		record, _ := now.RangeAt(step.From.Next)
		if err := a.sweepAgain(ctx, a.segment.Layout, span.Span{Start: record.Intended().Stop, Stop: record.Stop}, t); err != nil {
			return err
		}
		return a.write(ctx, now, next)
	})
}

// update changes the ledger, and refuses if that leaves a doubt.
func (a *appender) update(ctx context.Context, update func(*ledger.Ledger) error) (state, error) {
	after, err := (&updater{dataset: a.dataset, click: a.click, update: update, patience: firstPatience}).run(ctx)
	if err != nil {
		return state{}, err
	}
	return after, after.CheckDoubt()
}

func (a *appender) write(ctx context.Context, now state, next ledger.Range) (err error) {
	s := a.segment
	a.record, _ = now.RangeAt(s.Step.From.Next)
	a.others = slices.DeleteFunc(slices.Clone(now.Ranges), func(r ledger.Range) bool { return r.Span == a.record.Span })
	if a.tables, err = a.catalogOf(ctx, s.Layout); err != nil {
		return err
	}
	limits := a.limitsOf(a.tables, s.Layout)
	if limits.Narrower(now.Limits) || limits.AppendOnly == "" && len(now.Intended()) == 0 || !now.Limits.Allow(s.Step) {
		return errNewLimits
	}
	a.anyOrder = limits.InOrder == "" && a.replicas == nil && !edits.In(s.Layout)
	if a.windows, err = a.windowsOf(ctx, a.tables); err != nil {
		return err
	}
	if a.quorum, err = a.click.quorum(ctx, a.dataset); err != nil {
		return err
	}
	if err := a.checkViewsEverywhere(ctx, a.tables); err != nil {
		return err
	}

	cut := &cutter{segment: s}
	if a.record.Intent != nil {
		if err := a.replay(ctx, cut); err != nil {
			return err
		}
	}
	batch, err := cut.batch()
	for err == nil && len(batch) > 0 {
		// The next batch arrives while the server works on this one.
		var receiving errgroup.Group
		var following []*piece
		receiving.Go(func() (err error) {
			following, err = cut.batch()
			return err
		})
		err = a.writeBatch(ctx, batch)
		err = cmp.Or(err, receiving.Wait())
		batch = following
	}
	if err != nil {
		return err
	}
	return a.save(next)
}

// writeBatch adds some pieces to the intent, and writes them.
func (a *appender) writeBatch(ctx context.Context, batch []*piece) error {
	intent := *cmp.Or(a.record.Intent, &ledger.Intent{ID: rand.Text(), Stop: a.segment.Step.To.Next})
	intent.Pieces, intent.Done, intent.Witness = slices.Clip(intent.Pieces), len(intent.Pieces), nil
	for _, p := range batch {
		if a.segment.Layout.Tables[p.table].Name != schema.ChecksumsTable {
			intent.Pieces = append(intent.Pieces, p.describe())
		}
	}
	return a.insert(ctx, intent, batch)
}

// replay cuts the intent's pieces again, and inserts those that are not known to be done.
func (a *appender) replay(ctx context.Context, cut *cutter) error {
	intent := *a.record.Intent
	var batch []*piece
	for i, wanted := range intent.Pieces {
		p, err := cut.piece(wanted.Rows)
		if err != nil {
			return err
		}
		if p == nil || p.describe() != wanted {
			return a.record.RefuseReplay()
		}
		if i >= intent.Done {
			batch = append(batch, p)
		}
	}
	return a.insert(ctx, intent, batch)
}

// pieceInsert is the rows of one piece for one table.
type pieceInsert struct {
	ch.Query
	table *node
	piece int
	// group tells apart a piece's inserts into one table.
	group string
	// columns are the table's, if the rows do not say which types they were encoded for.
	columns []userColumn
}

// insert stores an intent, and then writes the pieces that it does not have as done.
func (a *appender) insert(ctx context.Context, intent ledger.Intent, batch []*piece) error {
	inserts, err := a.insertsOf(ctx, batch, intent.Done)
	if err != nil {
		return err
	}
	// Every segment writes _blocks_, which has no TTL to hide how many there have been.
	written := []*node{a.ownTable(schema.BlocksTable)}
	for _, q := range inserts {
		written = append(written, q.table)
	}
	if err := a.checkRepeatable(a.tables, a.windows, written); err != nil {
		return err
	}
	now, err := a.observe(ctx, a.tables, a.windows)
	reached := now.only(a.tables.reached(written))
	if err == nil {
		err = a.checkIntents(ctx, intent, now, reached)
	}
	if err == nil && intent.Witness == nil {
		intent.Witness, err = json.Marshal(reached)
	}
	if err != nil {
		return err
	}

	defer func() { a.settings = nil }()
	if !a.anyOrder {
		a.settings = impatient
	}
	begun := a.record
	begun.Intent = &intent
	if err := a.save(begun); err != nil {
		return err
	}
	a.record, a.others = begun, nil // By the next batch, what is known of theirs is out of date.
	send := func(c *conn, q pieceInsert) error {
		token := fmt.Sprintf("%s/%d/%s/%s", intent.ID, q.piece, q.group, q.table.name)
		if q.table.name == schema.ChecksumsTable {
			// Its rows depend on where segments were cut, so no intent has them. Those of two tries agree, and may both stay.
			token = rand.Text()
		}
		q.Settings = slices.Concat(q.Settings, repeatable, a.quorum)
		return c.do(ctx, a.underLease(q.Query, a.lease, token))
	}
	if a.anyOrder {
		return sideBySide(ctx, a.conn, a.segment.Step.Live, inserts, send)
	}
	for i, q := range inserts {
		if err := a.checkUnaltered(ctx, q); err != nil {
			return err
		}
		if i == len(inserts)-1 {
			a.settings = nil // After this one, the next chunk may be slow to come.
		}
		if err := send(a.conn, q); err != nil {
			return err
		}
	}
	return nil
}

func (a *appender) ownTable(name string) *node {
	id := tableID{a.name, name}
	return cmp.Or(a.tables.byID[id], &node{tableID: id})
}

func (a *appender) insertsOf(ctx context.Context, batch []*piece, first int) (inserts []pieceInsert, err error) {
	for i, p := range batch {
		table := a.segment.Layout.Tables[p.table]
		made := []pieceInsert{{table: a.ownTable(table.Name)}}
		if edits.In(a.segment.Layout) && p.table == edits.Table {
			if made, err = a.insertsOfEdits(ctx, p); err != nil {
				return nil, err
			}
		} else {
			made[0].Query = a.nativeInsert(table.Name, p.input(a.lease.ID))
		}
		for _, q := range made {
			q.piece = first + i
			inserts = append(inserts, q)
		}
	}
	return inserts, nil
}

// checkIntents raises a doubt if any intent can no longer be repeated. Well before that, it holds back inserts that would crowd one out.
func (a *appender) checkIntents(ctx context.Context, own ledger.Intent, now, reached witness) error {
	mine := a.record
	mine.Intent = &own
	var wait error
	for _, r := range append(slices.Clip(a.others), mine) {
		if r.Intent == nil || r.Intent.Witness == nil {
			continue
		}
		var then witness
		if err := json.Unmarshal(r.Intent.Witness, &then); err != nil {
			return ledger.Refusef("cannot read %s: %w", a.table(ledgerTable), err)
		}
		why := now.whyUnrepeatable(then)
		if why == "" && r.Intent.ID == own.ID {
			why = reached.whyCopied(then)
		}
		if why != "" {
			_, err := a.update(ctx, func(l *ledger.Ledger) error {
				if at, _ := l.RangeAt(r.Next); at.Intent != nil && at.Intent.ID == r.Intent.ID && at.Intent.Done == r.Intent.Done {
					l.RaiseDoubt(why, nil)
				}
				return nil
			})
			return cmp.Or(err, fmt.Errorf("%w: blocks %s are loaded afresh, because %s", ledger.ErrStale, r.Intended(), why))
		}
		if table := now.crowded(then, 4); table != "" && a.record.Intent == nil {
			wait = fmt.Errorf("blocks %s are half written, and more inserts would make table %s forget that: "+
				"if no run is loading them, start one, and this one will go on", r.Intended(), table)
		}
	}
	return wait
}
