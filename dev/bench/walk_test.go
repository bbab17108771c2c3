package bench

import (
	"math/big"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
)

// walker decodes outputs the usual way: into dynamicpb messages, and those into a []any for each
// row. To be fair to it, it looks nothing up by name, and gives each driver the types that it is quickest with.
type walker struct {
	schema     *schema.Schema
	clickHouse bool
	// tables holds the rows so far, and firstOfBlock where the current block's begin.
	tables       [][][]any
	firstOfBlock []int
	block        codec.Block
}

func newWalker(s *schema.Schema, clickHouse bool) *walker {
	return &walker{schema: s, clickHouse: clickHouse, tables: make([][][]any, len(s.Layout.Tables)), firstOfBlock: make([]int, len(s.Layout.Tables))}
}

func (w *walker) add(block codec.Block, payload []byte) error {
	root := dynamicpb.NewMessage(w.schema.Root.Descriptor)
	if err := proto.Unmarshal(payload, root); err != nil {
		return err
	}
	w.block = block
	for i, rows := range w.tables {
		w.firstOfBlock[i] = len(rows)
	}
	row := []any{block.Number, block.Hash, block.Time, uint64(w.walk(w.schema.Root, root, nil, 0))}
	if w.clickHouse {
		row = append(row, int64(block.Number), false)
	}
	w.tables[0] = append(w.tables[0], row)
	return nil
}

func (w *walker) walk(node *schema.Message, message, parent protoreflect.Message, parentID uint32) (rows int) {
	var id uint32
	if t := node.Table; t != 0 {
		id = uint32(len(w.tables[t]) - w.firstOfBlock[t])
		row := append(make([]any, 0, 5+len(node.Sources)), w.block.Number, w.block.Time)
		if w.clickHouse {
			row = append(row, int64(w.block.Number), false, id)
		}
		for i, source := range node.Sources {
			switch column := &w.schema.Layout.Tables[t].Columns[i]; {
			case source.Ancestor != nil:
				row = append(row, w.value(column, source.Field, parent.Get(source.Field)))
			case source.Field != nil:
				row = append(row, w.value(column, source.Field, message.Get(source.Field)))
			case column.Name == schema.ParentRowIDColumn:
				row = append(row, parentID)
			case !w.clickHouse:
				row = append(row, id)
			}
		}
		w.tables[t], rows = append(w.tables[t], row), 1
	}
	for _, child := range node.Children {
		list := message.Get(child.Field).List()
		for i := range list.Len() {
			rows += w.walk(child.Message, list.Get(i).Message(), message, id)
		}
	}
	return rows
}

func (w *walker) value(column *schema.Column, field protoreflect.FieldDescriptor, v protoreflect.Value) any {
	switch column.Type {
	case schema.Uint256:
		n, _ := new(big.Int).SetString(v.String(), 10)
		if w.clickHouse {
			return n
		}
		return pgtype.Numeric{Int: n, Valid: true}
	case schema.Enum:
		if w.clickHouse {
			return int32(v.Enum())
		}
		return string(field.Enum().Values().ByNumber(v.Enum()).Name())
	case schema.Timestamp:
		parts := field.Message().Fields()
		return time.Unix(v.Message().Get(parts.Get(0)).Int(), v.Message().Get(parts.Get(1)).Int()).UTC()
	default:
		return v.Interface()
	}
}

// take returns the rows so far, by table.
func (w *walker) take() (tables [][][]any) {
	tables, w.tables = w.tables, make([][][]any, len(w.tables))
	return tables
}
