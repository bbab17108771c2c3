package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/durationpb"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// Apply implements loaderv1.LoaderServiceServer.
func (s *Server) Apply(stream loaderv1.LoaderService_ApplyServer) error {
	ctx := stream.Context()
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	begin := first.GetBegin()
	step, err := stepOf(begin)
	if err != nil {
		return err
	}
	name, writer, err := s.writerOf(ctx, begin.GetWriter())
	if err != nil {
		return err
	}
	known, err := s.layoutFor(ctx, name, writer, step.Attempt)
	if err != nil {
		return s.statusOf(name, err)
	}
	step.Writing.Version = known.version
	if step.Live {
		s.lastLive.Store(time.Now().Unix())
	}

	chunks := &chunkStream{stream: stream, tables: len(known.layout.Tables), left: begin.GetChunks(), large: s.largeChunk}
	segment := db.Segment{
		Schema: name, Layout: known.layout, Step: step, Chunks: chunks, Adoption: known.adoption,
		Singly: begin.GetSingly(), BesideLive: !step.Live && s.takesLive(),
	}
	apply := s.applyInTurn
	if begin.GetAhead() {
		apply = s.applyAhead
	}
	record, took, err := apply(ctx, segment, chunks)
	if err != nil {
		return s.statusOf(name, err)
	}
	s.log.DebugContext(ctx, "applied a segment", "schema", name, "added", step.Added().String(), "undone", step.Undone().String(), "took", took)
	if record.Finished() {
		s.finishRange(ctx, name, writer)
	} else if record.Live && record.IsOpen() {
		s.constraints.SawHead(name)
	}
	ahead, maxSize := s.pace(segment)
	return stream.SendAndClose(&loaderv1.ApplyResponse{Range: record.Proto(), Took: durationpb.New(took), Ahead: ahead, MaxSize: maxSize})
}

func (s *Server) applyInTurn(ctx context.Context, segment db.Segment, chunks *chunkStream) (ledger.Range, time.Duration, error) {
	arrived := time.Now()
	release, err := s.admit(ctx, segment.Step.Live)
	if err != nil {
		return ledger.Range{}, 0, err
	}
	defer release()
	connectionWait.Add(ctx, time.Since(arrived).Seconds(), ofSchema(segment.Schema))
	return commit(ctx, segment, chunks, s.db.Apply)
}

// commit has the database apply a segment, and says how long that took, but for any wait for its turn.
func commit(ctx context.Context, segment db.Segment, chunks *chunkStream, apply func(context.Context, db.Segment) (ledger.Range, error)) (ledger.Range, time.Duration, error) {
	defer chunks.release()
	began := time.Now()
	ctx, committing := tracer.Start(ctx, "commit", trace.WithAttributes(attribute.String("weir.schema", segment.Schema)))
	defer committing.End()

	record, err := apply(ctx, segment)
	if err != nil {
		committing.SetStatus(codes.Error, "not committed")
		// A driver reports a broken stream in its own words, which lose the cause.
		return ledger.Range{}, 0, cmp.Or(chunks.failure(), keptInSpool(segment.Step, err))
	}
	took := time.Since(began) - chunks.waited
	commitDuration.Record(ctx, took.Seconds(), ofSchema(segment.Schema))
	return record, took, nil
}

// finishRange merges a range that has just finished with its neighbours. If that
// fails, the next claim does it.
func (s *Server) finishRange(ctx context.Context, name string, writer ledger.Writer) {
	l, err := s.db.Update(ctx, name, func(l *ledger.Ledger) error {
		l.Compact()
		return writer.Check(l.Dataset)
	})
	if err != nil {
		s.log.WarnContext(ctx, "could not merge finished ranges", "schema", name, "error", err)
	} else {
		s.constraints.AfterLoad(name, l)
	}
}

// knownLayout saves a read of the ledger for each segment. It cannot go stale
// unnoticed: whatever changes a version gives every writer an attempt of a later epoch.
type knownLayout struct {
	dataset  ledger.Writer
	layout   schema.Layout
	version  int
	epoch    uint64
	adoption *ledger.Adoption
}

func (s *Server) layoutFor(ctx context.Context, name string, writer ledger.Writer, attempt uint64) (*knownLayout, error) {
	writer.Owner = ""
	cached, _ := s.layouts.Load(name)
	if known, ok := cached.(*knownLayout); ok && known.dataset == writer && attempt <= known.epoch {
		return known, nil
	}
	l, err := s.db.Read(ctx, name)
	if errors.Is(err, ledger.ErrNoDataset) {
		err = ledger.ErrStale
	}
	if err != nil {
		return nil, err
	}
	if err := writer.Check(l.Dataset); err != nil {
		return nil, err
	}
	known := &knownLayout{dataset: writer, layout: l.Written(), version: len(l.Versions), epoch: l.Epoch, adoption: l.Adoption}
	s.layouts.Store(name, known)
	return known, nil
}

// keptInSpool names the blocks that a database did not take.
func keptInSpool(step ledger.Step, err error) error {
	what := fmt.Sprintf("blocks %s stay", step.Added())
	if step.Added().Empty() {
		what = fmt.Sprintf("the undo of blocks %s stays", step.Undone())
	}
	if ledger.IsRefusal(err) {
		return ledger.Refusef("%s in the spool: %w", what, err)
	}
	return fmt.Errorf("%s in the spool: %w", what, err)
}
