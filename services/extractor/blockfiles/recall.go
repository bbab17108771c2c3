package blockfiles

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
)

// Recall adds the pools that a dataset saw created in blocks which these files
// lack. Without it, a run over today's files alone would miss yesterday's pools.
func (s *Source) Recall(ctx context.Context, loader loaderv1.LoaderServiceClient, schema string, held span.Set) error {
	own := s.Spans()
	elsewhere := held.Minus(own).Within(span.Span{Stop: own.Hull().Stop})
	if len(elsewhere) == 0 {
		return nil
	}
	stream, err := loader.Pools(ctx, &loaderv1.PoolsRequest{Schema: schema, Before: elsewhere.Hull().Stop})
	if err != nil {
		return err
	}
	recalled := poolstate.PoolSet{}
	for {
		some, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			s.recalled.Store(&recalled)
			return nil
		}
		if err != nil {
			return err
		}
		pools, err := poolstate.ParsePools(strings.NewReader(some.GetLines()))
		if err != nil {
			return fmt.Errorf("the dataset's pools are damaged, which `weir verify` can show: %w", err)
		}
		for _, pool := range pools {
			recalled[pool.ID] = pool
		}
	}
}
