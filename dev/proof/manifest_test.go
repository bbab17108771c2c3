package proof

import (
	"fmt"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/stretchr/testify/require"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/pkg/poolstate"
)

// entry is a manifest row with its bitmaps decoded.
type entry struct {
	count             int
	ordinals, indexes []uint32
}

func (b *block) wantManifest(detail testchain.Detail) map[string]entry {
	want := map[string]entry{"all": {}}
	add := func(eventType string, ordinal testchain.Ordinal, index uint32) {
		if e := want[eventType]; !slices.Contains(e.indexes, index) {
			want[eventType] = entry{e.count + 1, append(e.ordinals, uint32(ordinal.At(detail))), append(e.indexes, index)}
		}
	}
	for _, e := range b.Events {
		add("all", e.Ordinal, e.BlockIndex)
		add(e.Type, e.Ordinal, e.BlockIndex)
		add(fmt.Sprintf("uniswap_v%d_associated_evm_transaction", e.Protocol), e.Tx.BeginOrdinal, e.Tx.Index)
	}
	return want
}

func (b *block) readManifest(t *testing.T, rows []*pb.EventManifest) map[string]entry {
	t.Helper()
	decode := func(portable []byte) []uint32 {
		var bitmap roaring.Bitmap
		require.NoError(t, bitmap.UnmarshalBinary(portable))
		return slices.Collect(roaring.Values(&bitmap))
	}
	got := map[string]entry{}
	for _, row := range rows {
		require.Equal(t, b.Parent.Hex(), row.GetParentHash())
		require.Equal(t, "block_digest_event_manifest", row.GetOrderingKey())
		got[row.GetEventType()] = entry{int(row.GetEventCount()), decode(row.GetOrdinalBitmap()), decode(row.GetIndexBitmap())}
	}
	require.Len(t, got, len(rows), "block %d repeats an event type", b.Number)
	return got
}

func TestTheManifestListsEveryEvent(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		for _, b := range blocks(t) {
			want := b.wantManifest(detail)
			var digest pb.DigestOut
			b.compute(t, poolstate.DigestOut, detail, &digest)
			require.Equal(t, want, b.readManifest(t, digest.GetManifest()), "digest_out, block %d", b.Number)

			want["pool_changeset"] = entry{count: len(b.touched(detail))}
			var db pb.DbOut
			b.compute(t, poolstate.DBOut, detail, &db)
			require.Equal(t, want, b.readManifest(t, db.GetManifest()), "db_out, block %d", b.Number)
		}
	})
}

func TestKeysNameEveryEvent(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		for _, b := range blocks(t) {
			var out pb.KeysOut
			b.compute(t, poolstate.KeysOut, detail, &out)
			require.Len(t, out.GetKeys(), len(b.Events), "block %d", b.Number)
			for i, e := range b.Events {
				want := &pb.EventKey{
					EventType: e.Type, TxHash: e.Tx.Hash.Hex(), TransactionIndex: e.Tx.Index, BlockIndex: e.BlockIndex, Ordinal: uint32(e.Ordinal.At(detail)),
				}
				if e.Pool != nil {
					want.Pool = &e.Pool.ID
				}
				got := out.GetKeys()[i]
				clearFields(got, sharedColumns...)
				clearFields(got, "ordering_key")
				requireEqual(t, want, got, fmt.Sprint("block ", b.Number))
			}
		}
	})
}
