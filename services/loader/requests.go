package loader

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// maxText bounds ids, hashes and cursors, which the ledger stores.
const maxText = 4096

func (s *Server) writerOf(ctx context.Context, w *loaderv1.Writer) (schema string, _ ledger.Writer, _ error) {
	if w.GetOwner() == "" || w.GetDatasetId() == "" {
		return "", ledger.Writer{}, invalidf("a writer needs an owner, and the dataset id that Open returned")
	}
	if err := checkTexts(w.GetOwner()); err != nil {
		return "", ledger.Writer{}, invalidf("%v", err)
	}
	name, err := s.schemaName(ctx, w.GetSchema())
	return name, ledger.Writer{DatasetID: w.GetDatasetId(), ModuleHash: w.GetModuleHash(), Layout: w.GetLayout(), Owner: w.GetOwner()}, err
}

func stepOf(begin *loaderv1.ApplyRequest_Begin) (ledger.Step, error) {
	header := begin.GetHeader()
	step := ledger.StepOf(header)
	step.Owner, step.Attempt = begin.GetWriter().GetOwner(), begin.GetAttempt()
	if step.Segment == "" || header.GetFrom() == nil || header.GetTo() == nil {
		return step, invalidf("a segment begins with its id and its two positions")
	}
	if step.Added().Empty() && begin.GetChunks() > 0 {
		return step, invalidf("a segment that adds no block can have no rows")
	}
	if err := errors.Join(checkBlocks(step.From.Next, step.To.Next), checkTexts(step.Segment, step.To.Hash, step.To.Cursor, step.Origin.Revision)); err != nil {
		return step, invalidf("%v", err)
	}
	return step, nil
}

func checkSpans(spans ...*loaderv1.Span) error {
	for _, s := range spans {
		blocks := span.FromProto(s)
		if blocks.Empty() {
			return invalidf("the span from %d to %d has no block", blocks.Start, blocks.Stop)
		}
		if blocks.IsOpen() {
			blocks.Stop = blocks.Start
		}
		if err := checkBlocks(blocks.Stop); err != nil {
			return invalidf("%v", err)
		}
	}
	return nil
}

func checkBlocks(numbers ...uint64) error {
	for _, n := range numbers {
		if n > math.MaxInt64 {
			return fmt.Errorf("block %d is past the limit of %d", n, int64(math.MaxInt64))
		}
	}
	return nil
}

func checkTexts(texts ...string) error {
	for _, text := range texts {
		if len(text) > maxText || strings.ContainsRune(text, 0) {
			return fmt.Errorf("%.40q has a NUL or is past the limit of %d bytes", text, maxText)
		}
	}
	return nil
}
