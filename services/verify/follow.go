package verify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

const (
	pollInterval = time.Second
	// roundBlocks is how much is checked between two updates of the checkpoint and the metrics.
	roundBlocks = 10 * windowBlocks
)

// Follower checks blocks as they become final.
type Follower struct {
	Checker
	ReadLedger func(context.Context) (*ledger.Ledger, error)
	// From is the lowest block to check.
	From   uint64
	MaxLag time.Duration
	// Checkpoint is a file that keeps the blocks which passed across restarts. It may be empty.
	Checkpoint string
	Log        *slog.Logger

	progress progress
	epoch    uint64
	// total is this run's work, and the findings in held blocks that still stand.
	total Result
	// missing is the blocks that were last reported as not loaded, in missingFindings findings.
	missing         span.Set
	missingFindings uint64
	// newest is the time of the last block checked, or of the start before there is one.
	newest time.Time
}

// Run returns when ctx ends, or with an error once the last final block is older than MaxLag.
// The result has the findings that still stand.
func (f *Follower) Run(ctx context.Context) (Result, error) {
	f.newest = time.Now()
	for first := true; ; first = false {
		behind, err := f.round(ctx)
		result := f.total
		result.Findings += f.missingFindings
		if ctx.Err() != nil {
			return result, nil //nolint:nilerr // Ending ctx is how a follower is told to stop.
		}
		lagErr := CheckLag(f.newest, f.MaxLag)
		f.record(ctx, result.Findings, err == nil && lagErr == nil && result.Findings == 0)
		switch {
		case err != nil && first, errors.Is(err, errReplaced):
			return result, err
		case behind:
			continue
		case lagErr != nil:
			return result, errors.Join(lagErr, err)
		case err != nil:
			f.Log.WarnContext(ctx, "could not check; trying again", "error", err)
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return result, nil
		}
	}
}

var errReplaced = errors.New("the dataset was dropped and made again: start again")

// round checks some of the blocks that it has not checked yet, and reports whether there are more.
func (f *Follower) round(ctx context.Context) (behind bool, err error) {
	l, err := f.ReadLedger(ctx)
	if err != nil {
		return false, err
	}
	if f.progress.Dataset == "" {
		if f.progress, err = loadProgress(f.Checkpoint, l.ID); err != nil {
			return false, err
		}
	}
	if f.progress.Dataset != l.ID {
		return false, errReplaced
	}
	// A repair raises the epoch, so that is when damaged blocks are worth another look.
	if l.Epoch != f.epoch {
		if err := f.forgetOutdated(ctx, l); err != nil {
			return false, err
		}
		f.epoch, f.total.Damaged, f.total.Findings = l.Epoch, nil, 0
	}

	wanted := span.Union(span.Span{Start: f.From, Stop: l.Expected().Stop})
	if missing := wanted.Minus(l.Held()); !slices.Equal(missing, f.missing) {
		found, err := f.Check(ctx, l, missing)
		if err != nil {
			return false, err
		}
		f.missing, f.missingFindings = missing, found.Findings
	}

	final := wanted.Intersect(l.Final())
	unchecked := final.Minus(f.progress.Passed).Minus(f.total.Damaged)
	now := unchecked.Within(span.Span{Stop: unchecked.Hull().Start + roundBlocks})
	if err := f.check(ctx, l, now); err != nil {
		return false, err
	}
	checked := final.Minus(unchecked.Minus(now)).Hull()
	if !checked.Empty() {
		lastBlock.Record(ctx, int64(checked.Stop-1), f.labels())
	}
	newest, err := LastTime(ctx, f.Rows, checked.Stop)
	if !newest.IsZero() {
		f.newest = newest
	}
	return err == nil && now.Len() < unchecked.Len(), err
}

// forgetOutdated has blocks checked again that passed before they were outdated.
func (f *Follower) forgetOutdated(ctx context.Context, l *ledger.Ledger) error {
	if f.Checks == nil || len(l.Revisions) == 0 {
		return nil
	}
	findings, err := f.Checks.Outdated(ctx)
	for _, found := range findings {
		f.progress.Passed = f.progress.Passed.Minus(span.Union(found.Blocks))
	}
	return err
}

func (f *Follower) check(ctx context.Context, l *ledger.Ledger, blocks span.Set) error {
	if len(blocks) == 0 {
		return nil
	}
	found, err := f.Check(ctx, l, blocks)
	if err != nil {
		return err
	}
	checkedBlocks.Add(ctx, int64(blocks.Len()), f.labels())
	t := &f.total
	for _, what := range found.LeftOut {
		if !slices.Contains(t.LeftOut, what) {
			f.Log.WarnContext(ctx, "not checked: "+what)
		}
	}
	t.LeftOut = found.LeftOut
	t.Checked, t.Damaged = span.Union(append(t.Checked, blocks...)...), span.Union(append(t.Damaged, found.Damaged...)...)
	t.Rows, t.Events, t.Compared, t.Findings = t.Rows+found.Rows, t.Events+found.Events, t.Compared+found.Compared, t.Findings+found.Findings
	f.progress.Passed = span.Union(append(f.progress.Passed, blocks...)...).Minus(t.Damaged)
	return f.progress.save(f.Checkpoint)
}

// LastTime returns the time of the last block below stop that has rows, or the zero time.
func LastTime(ctx context.Context, rows *db.Reader, stop uint64) (last time.Time, err error) {
	query := fmt.Sprintf(`SELECT "timestamp" FROM %s WHERE number < %d ORDER BY number DESC LIMIT 1`, rows.Table(schema.BlocksTable), stop)
	err = rows.Each(ctx, query, nil, []any{&last}, func() error { return nil })
	return last, err
}

// CheckLag fails if the last final block, whose time is given, is older than maxLag.
func CheckLag(newest time.Time, maxLag time.Duration) error {
	if lag := time.Since(newest); lag > maxLag {
		return fmt.Errorf("the last final block is %s old, which is past --max-lag %s: see if the extractor is running", lag.Round(time.Second), maxLag)
	}
	return nil
}
