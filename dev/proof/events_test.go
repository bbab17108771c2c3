package proof

import (
	"fmt"
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/pkg/poolstate"
)

// sharedColumns are those of every table whose value follows from the block and the row's index.
var sharedColumns = []string{"global_sequence", "chain_id", "block_num", "block_hash", "timestamp", "detail_level", "index"}

// These tests decode by reflection, which is slow; the first blocks have every event type.
const reflectedBlocks = 400

// tables returns a module's rows by the name of their list.
func (b *block) tables(t *testing.T, m poolstate.Module, detail testchain.Detail) map[string][]protoreflect.Message {
	t.Helper()
	out := dynamicpb.NewMessage(m.Descriptor())
	b.compute(t, m, detail, out)
	tables := map[string][]protoreflect.Message{}
	for list, rows := range out.Range {
		for i := range rows.List().Len() {
			tables[string(list.Name())] = append(tables[string(list.Name())], rows.List().Get(i).Message())
		}
	}
	return tables
}

// cells returns a row's values as text, without those that are NULL.
func cells(row protoreflect.Message) map[string]string {
	texts := map[string]string{}
	for i := range row.Descriptor().Fields().Len() {
		switch f := row.Descriptor().Fields().Get(i); {
		case f.IsList() || f.HasPresence() && !row.Has(f):
		case f.Name() == "timestamp":
			texts["timestamp"] = cells(row.Get(f).Message())["seconds"]
		default:
			texts[string(f.Name())] = row.Get(f).String()
		}
	}
	return texts
}

func TestEveryRowNamesItsBlockAndHasItsOwnIndex(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		level := "extended"
		if detail == testchain.Base {
			level = "base"
		}
		for _, b := range blocks(t)[:reflectedBlocks] {
			for _, m := range []poolstate.Module{poolstate.DBOut, poolstate.DigestOut, poolstate.KeysOut, poolstate.EventsOut} {
				byIndex, count := map[string]map[string]string{}, 0
				for _, rows := range b.tables(t, m, detail) {
					for _, row := range rows {
						texts := cells(row)
						byIndex[texts["index"]] = texts
						count++
					}
				}
				for i := range int64(count) {
					sequence := new(big.Int).Lsh(new(big.Int).SetUint64(b.Number), 64)
					require.Subset(t, byIndex[fmt.Sprint(i)], map[string]string{
						"global_sequence": fmt.Sprintf("%039d", sequence.Add(sequence, big.NewInt(i))), "chain_id": fmt.Sprint(testchain.ID),
						"block_num": fmt.Sprint(b.Number), "block_hash": b.Hash.Hex(), "timestamp": fmt.Sprint(b.Time.Unix()), "detail_level": level,
					}, "%s, block %d, row %d", m, b.Number, i)
				}
			}
		}
	})
}

func TestEventsDecodeAsThePublishedABIsDo(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		seen := map[string]bool{}
		for _, b := range blocks(t)[:reflectedBlocks] {
			want, got := map[string][]map[string]string{}, map[string][]map[string]string{}
			for _, e := range b.Events {
				want[e.Type], seen[e.Type] = append(want[e.Type], wantEvent(e, detail)), true
			}
			for table, rows := range b.tables(t, poolstate.EventsOut, detail) {
				if table == "manifest" || table == "changesets" {
					continue
				}
				for _, row := range rows {
					texts := cells(row)
					for _, name := range sharedColumns {
						delete(texts, name)
					}
					got[table] = append(got[table], texts)
				}
			}
			require.Equal(t, want, got, "block %d", b.Number)
		}
		require.Len(t, seen, len(poolstate.EventTypes()))
	})
}

func wantEvent(e testchain.Event, detail testchain.Detail) map[string]string {
	want := map[string]string{
		"ordering_key": e.Type, "tx_hash": e.Tx.Hash.Hex(), "tx_from": hexOf(e.Tx.From),
		"transaction_index": fmt.Sprint(e.Tx.Index), "block_index": fmt.Sprint(e.BlockIndex), "ordinal": fmt.Sprint(e.Ordinal.At(detail)),
	}
	if e.Pool != nil {
		want["ordering_key"], want["pool"] = e.Pool.ID, e.Pool.ID
	}
	for _, argument := range e.Arguments() {
		text := fmt.Sprint(argument.Value)
		switch value := argument.Value.(type) {
		case common.Address:
			text = hexOf(value)
		case [32]byte:
			text = testchain.Hex(value[:])
		}
		want[columnName(e, argument.Name)] = text
	}
	return want
}

func columnName(e testchain.Event, argument string) string {
	switch {
	case argument == "pair" || argument == "id" && e.Pool != nil:
		return "pool"
	case argument == "arg3": // Unnamed in the ABI.
		return "pair_count"
	}
	return testchain.SnakeCase(argument)
}

func TestEventsOutHoldsTheRowsOfDBOut(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		for _, b := range blocks(t)[:reflectedBlocks] {
			var db, events pb.DbOut
			b.compute(t, poolstate.DBOut, detail, &db)
			b.compute(t, poolstate.EventsOut, detail, &events)
			events.ProtoReflect().SetUnknown(nil)
			require.True(t, proto.Equal(&db, &events), "block %d", b.Number)
		}
	})
}
