package dbtest

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
)

// module is an output message, and what it holds for each block of each fork.
type module struct {
	root    protoreflect.MessageDescriptor
	layout  schema.Layout
	plan    *codec.Plan
	payload func(block uint64, fork int) string // in protobuf's text format
}

// compile makes a module of the message Out in source.
func compile(t *testing.T, format codec.Format, source string, payload func(block uint64, fork int) string) *module {
	root := prototest.Message(t, source, "Out")
	derived, err := schema.Derive(root, schema.Options{})
	require.NoError(t, err)
	plan, err := codec.Compile(derived, format)
	require.NoError(t, err)
	return &module{root: root, layout: derived.Layout, plan: plan, payload: payload}
}

const itemsProto = `
	message Out { repeated Item items = 1; }
	message Item { option (schema.table) = {name: "items"}; string label = 1; }`

func hashOf(block uint64, fork int) string { return fmt.Sprintf("%d/%d", block, fork) }

// labelsOf gives forks different numbers of rows, so that the rows of one cannot replace those of another.
func labelsOf(block uint64, fork int) (labels []string) {
	for row := range 3 - fork%2 {
		labels = append(labels, fmt.Sprintf("%d/%d/%d", block, fork, row))
	}
	return labels
}

func itemsPayload(block uint64, fork int) string {
	return `items {label: "` + strings.Join(labelsOf(block, fork), `"} items {label: "`) + `"}`
}

// encode gives each block a chunk in each table.
func (w *world) encode(s stretch) (chunks []chunk) {
	for block := s.start; block < s.stop; block++ {
		batch := w.module.plan.NewBatch()
		at := codec.Block{Number: block, Hash: hashOf(block, s.fork), Time: time.Unix(1_700_000_000, 0)}
		require.NoError(w, batch.Encode(at, prototest.Wire(w.T, w.module.root, w.module.payload(block, s.fork))))
		require.NoError(w, batch.Chunks(func(table, rows int, data []byte) error {
			chunks = append(chunks, chunk{Table: table, Rows: rows, Data: bytes.Clone(data)})
			return nil
		}))
	}
	slices.SortStableFunc(chunks, func(a, b chunk) int { return cmp.Compare(a.Table, b.Table) })
	return chunks
}
