package e2e

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

// A restore, or a call that had stalled, can bring such a repair into a run that has begun.
func TestARunTakesOnARepairOfItsSpoolsFormerLanes(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		client := harness.Serve(t, dsn, "")
		dataset := func() *loaderv1.Dataset {
			status, err := client.Status(t.Context(), &loaderv1.StatusRequest{Schema: new("")})
			require.NoError(t, err)
			return status.GetDatasets()[0]
		}
		var former *loaderv1.Writer
		meanwhile := func() {
			d := dataset()
			former = &loaderv1.Writer{DatasetId: d.GetId(), ModuleHash: d.GetModule().GetHash(), Layout: d.GetLayout(), Owner: d.GetRanges()[0].GetOwner()}
		}
		source := harness.SourceFunc(func(ctx context.Context, req extractor.Request, r extractor.Receiver) error {
			if req.Start == 0 || req.Start == 10 {
				meanwhile()
			}
			return harness.Payloads(make([][]byte, 16)...).Stream(ctx, req, r)
		})
		config := harness.Config(t, client, new(segmentv1.Position).ProtoReflect().Descriptor(), source, span.Span{Stop: 10})
		require.NoError(t, harness.Extract(t.Context(), config))

		meanwhile = sync.OnceFunc(func() {
			_, err := client.Repair(t.Context(), &loaderv1.RepairRequest{Writer: former, Blocks: span.Set{{Start: 8, Stop: 10}}.Proto()})
			require.NoError(t, err)
		})
		config.Blocks, config.Lanes = span.Set{{Stop: 16}}, 2
		require.NoError(t, harness.Extract(t.Context(), config))
		require.Equal(t, config.Blocks, span.SetFromProto(dataset().GetHeld()))
	})
}
