package extractor

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/dustin/go-humanize"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/ledger"
)

// leastBudget is as far as a full disk lowers the spool's budget.
const leastBudget = 4 << 20

var formats = map[loaderv1.Database]codec.Format{
	loaderv1.Database_DATABASE_POSTGRES:   codec.Postgres,
	loaderv1.Database_DATABASE_CLICKHOUSE: codec.ClickHouse,
}

// produce runs one job after another, until ctx ends or one fails for good.
func (l *lane) produce(ctx context.Context) error {
	var format rowFormat
	fullDisk := backoff.NewExponentialBackOff()
	for {
		next, jobCtx, err := l.agenda.takeJob(ctx)
		if err != nil {
			return nil //nolint:nilerr // Ending ctx is how a producer is told to stop.
		}
		if format.Plan == nil {
			if format, err = l.agenda.compile(); err != nil {
				return err
			}
		}

		l.log.Info("streaming", "blocks", next.Blocks().String(), "from_cursor", next.From.Cursor != "")
		l.tally.begin(next, l.agenda.missing())
		sealer := newSealer(l, next, format)
		switch err := l.stream(jobCtx, next, sealer); {
		case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
			if sealer.sealed > 0 {
				fullDisk.Reset()
			}
			// Each time that the disk fills, the open segment is paid for again. A lower budget stops the stream first.
			budget := min(l.spool.MaxSize(), max(sealer.spooled*3/4, leastBudget))
			l.spool.SetMaxSize(budget)
			wait := fullDisk.NextBackOff()
			l.log.Warn("the disk is full, so the spool's budget is lowered until the next start: free some disk, or lower --spool-max-size",
				"error", err, "budget", humanize.IBytes(uint64(budget)), "retry_in", wait.Round(time.Millisecond).String())
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
		case err != nil:
			return err
		}
	}
}

// stream runs one job. It returns nil if the job is done, or if ctx ended it.
func (l *lane) stream(ctx context.Context, j ledger.Job, s *sealer) error {
	defer l.tally.producerWaitsOn(nothing)
	defer s.abort()
	source, req := l.config.sourceFor(j)
	enc := startEncoder(ctx, source, req, l.config.Module, s.format, l.config.Workers)
	defer enc.close()

	err := s.consume(ctx, enc)
	switch {
	case errors.Is(context.Cause(ctx), errReplanned):
		return nil
	case err == nil:
		return s.finish()
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		err = nil
	}
	// Whatever ended the stream, the whole blocks before it are paid for.
	return errors.Join(err, s.seal())
}
