package poolstate

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/pkg/wire"
)

// The tables' names.
const (
	ManifestTable  = "block_digest_event_manifest"
	ChangesetTable = "block_digest_pool_changeset"
	EventKeyTable  = "event_key"
)

// The manifest's event types that every block has a row for.
const (
	// AllEvents counts the logs of every type.
	AllEvents = "all"
	// ChangesetRows counts the block's changeset rows. digest_out has no such row.
	ChangesetRows = "pool_changeset"
)

// The fields of the modules' messages, each a list of rows.
const (
	manifestField   protowire.Number = 1
	keysField       protowire.Number = 1
	changesetField  protowire.Number = 2
	firstEventField protowire.Number = 3
)

// usualChangesetSize is a little above the bytes of a row with a swap or two.
const usualChangesetSize = 1200

// rowWriter encodes one block's rows, and numbers them as they come.
type rowWriter struct {
	// shared holds the fields 1 to 8 that every table has.
	shared     *pb.Event
	parentHash string
	sequence   *big.Int

	message, row []byte
	err          error
}

func newRowWriter(chain *Chain, h Header) *rowWriter {
	shared := &pb.Event{ChainId: chain.ID, BlockNum: h.Number, BlockHash: h.Hash.String(), Timestamp: timestamppb.New(h.Time), DetailLevel: "extended"}
	if h.Base {
		shared.DetailLevel = "base"
	}
	sequence := new(big.Int).SetUint64(h.Number)
	return &rowWriter{shared: shared, parentHash: h.ParentHash.String(), sequence: sequence.Lsh(sequence, 64)}
}

// write adds a row to the list in field. Encoded messages merge when joined, so
// the row is the shared columns, then own, then the fields already encoded in more.
func (w *rowWriter) write(field protowire.Number, orderingKey string, own proto.Message, more ...byte) {
	w.shared.OrderingKey = orderingKey
	w.shared.GlobalSequence = fmt.Sprintf("%039s", w.sequence.String())
	row, sharedErr := proto.MarshalOptions{}.MarshalAppend(w.row[:0], w.shared)
	row, ownErr := proto.MarshalOptions{}.MarshalAppend(row, own)
	w.err = errors.Join(w.err, sharedErr, ownErr)
	w.row = append(row, more...) //nolint:gocritic // row is w.row's own buffer
	w.message = wire.AppendBytes(w.message, field, w.row)

	w.shared.Index++
	w.sequence.Add(w.sequence, big.NewInt(1))
}

// tally is one row of the manifest.
type tally struct {
	count             uint32
	ordinals, indexes []uint32
}

func (t tally) with(ordinal, index uint64) tally {
	return tally{t.count + 1, append(t.ordinals, uint32(ordinal)), append(t.indexes, uint32(index))}
}

// writeManifest writes the rows that digest_out and db_out share. They come
// first in a block, so that both modules number them alike.
func (w *rowWriter) writeManifest(events []event) {
	var all tally
	var transactions [V4 + 1]tally
	var lastTx [V4 + 1]*transaction
	byType := map[*eventType]tally{}
	for _, e := range events {
		all = all.with(e.ordinal, e.blockIndex)
		byType[e.eventType] = byType[e.eventType].with(e.ordinal, e.blockIndex)
		if p := e.key.protocol; lastTx[p] != e.tx {
			lastTx[p] = e.tx
			transactions[p] = transactions[p].with(e.tx.beginOrdinal, e.tx.index)
		}
	}
	for _, t := range eventTypes {
		if logs, ok := byType[t]; ok {
			w.writeTally(t.name, logs)
		}
	}
	for p, txs := range transactions {
		if txs.count > 0 {
			w.writeTally(fmt.Sprintf("uniswap_%s_associated_evm_transaction", Protocol(p)), txs)
		}
	}
	w.writeTally(AllEvents, all)
}

func (w *rowWriter) writeTally(eventType string, t tally) {
	ordinals, ordinalsErr := roaring.BitmapOf(t.ordinals...).ToBytes()
	indexes, indexesErr := roaring.BitmapOf(t.indexes...).ToBytes()
	w.err = errors.Join(w.err, ordinalsErr, indexesErr)
	w.write(manifestField, ManifestTable, &pb.EventManifest{
		ParentHash: w.parentHash, EventType: eventType, EventCount: t.count, OrdinalBitmap: ordinals, IndexBitmap: indexes,
	})
}

func (w *rowWriter) writeChangesets(rows []*pb.PoolChangeset) {
	w.message = slices.Grow(w.message, len(rows)*usualChangesetSize)
	w.writeTally(ChangesetRows, tally{count: uint32(len(rows))})
	for _, row := range rows {
		w.write(changesetField, row.GetPool(), row)
	}
}

func (w *rowWriter) writeKeys(events []event) {
	for _, e := range events {
		row := &pb.EventKey{
			EventType: e.name, Pool: e.poolText(), TxHash: e.tx.hash.String(),
			TransactionIndex: uint32(e.tx.index), BlockIndex: uint32(e.blockIndex), Ordinal: uint32(e.ordinal),
		}
		w.write(keysField, cmp.Or(row.GetPool(), EventKeyTable), row)
	}
}
