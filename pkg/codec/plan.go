// Package codec turns a module's output, as protobuf bytes, into rows in a database's bulk format.
//
// [Compile] reads the descriptors once. A [Batch] then takes each message in two steps: a scan notes where every
// field's value lies, as the protobuf library would settle it, and a format copies those values out in column order.
// Nothing is decoded into Go values on the way, and nothing is allocated for a row.
//
//	plan, err := codec.Compile(tables, codec.Postgres)
//	batch := plan.NewBatch()
//	err = batch.Encode(block, message) // for each block
//	err = batch.Chunks(writer.WriteChunk)
//	batch.Reset()
package codec

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/pkg/schema"
)

// Format is what a chunk's bytes are.
type Format int

// The formats.
const (
	// Postgres is binary COPY rows, with no header or trailer, so that chunks concatenate.
	Postgres Format = iota + 1
	// ClickHouse is each column's Native data, after its length. SplitColumns takes it apart.
	ClickHouse
	// JSON is a line for each row: {"table": NAME, COLUMN: VALUE, ...}.
	JSON
)

// Plan is a schema compiled for one format. It never changes, so goroutines may share it.
type Plan struct {
	format Format
	// upstream says that rows are as `substreams sink` writes them.
	upstream bool
	tables   []*table
	root     *node
	// blocks and checksums are Weir's own tables.
	blocks, checksums *node
	// nodes counts the nodes, which are numbered from 0.
	nodes int
	// constants are the texts that a value can hold without their being on the wire.
	constants [][]byte
	places    []place
}

// node is a message type at a place where it is walked.
type node struct {
	*message
	index int
	// table is nil for a message that is only walked through.
	table    *table
	children []child
	link     *link
	// extra is the first of the slots that the walk fills, after those of the message's own fields.
	extra int
}

// The slots from node.extra on.
const (
	rowIDSlot = iota
	parentRowIDSlot
	parentTableSlot
	parentFieldSlot
	linkSlot
	extraSlots
)

type child struct {
	field *field
	node  *node
	name  value
}

// link copies a column of an enclosing row into the child_of column.
type link struct {
	ancestor *node
	column   *field
}

type table struct {
	schema.Table
	index   int
	name    value
	columns []column
	// joined tables have columns that say where each row was found.
	joined bool
	// shortRow is a size up to which an encoded row's keys are sure to fit.
	shortRow int
	// streams counts the buffers that the format keeps for the table.
	streams int
	// jsonPrefix opens a line.
	jsonPrefix []byte
	// natives has an entry for each ClickHouse column.
	natives []native
}

// column is a field, with the name and nullability that its table gives it.
type column struct {
	field
	place int
	// stream and members are for ClickHouse: the column's first buffer, and the columns of a Nested.
	stream  int
	members []column
}

type compiler struct {
	*Plan
	schema   *schema.Schema
	messages map[string]*message
	enums    map[protoreflect.FullName]map[int32][]byte
	compiled map[*schema.Message]*node
}

// Compile prepares to encode a schema's messages. It refuses a layout that the format's database cannot take.
func Compile(s *schema.Schema, f Format) (*Plan, error) {
	var err error
	switch f {
	case Postgres:
		err = s.Layout.CheckPostgres()
	case ClickHouse:
		err = s.Layout.CheckClickHouse()
	case JSON:
	default:
		err = fmt.Errorf("unknown row format %d", f)
	}
	if err != nil {
		return nil, err
	}
	c := &compiler{
		Plan:     &Plan{format: f, upstream: s.Options.Rules == schema.UpstreamRules, tables: make([]*table, len(s.Layout.Tables)+1)},
		schema:   s,
		messages: map[string]*message{},
		enums:    map[protoreflect.FullName]map[int32][]byte{},
		compiled: map[*schema.Message]*node{},
	}
	if c.root, err = c.node(s.Root); err != nil {
		return nil, err
	}
	for m, n := range c.compiled {
		c.columns(m, n)
	}
	c.blocks, c.checksums = c.ownNode(0, s.Layout.Tables[0]), c.ownNode(len(s.Layout.Tables), schema.Checksums())
	for _, t := range c.tables {
		t.streams = 1
		t.planKeys()
		switch f {
		case ClickHouse:
			t.planNatives()
		case JSON:
			t.planLine()
		case Postgres:
		}
	}
	return c.Plan, nil
}

func (c *compiler) constant(text string) value {
	c.constants = append(c.constants, []byte(text))
	return constantFlag | value(len(c.constants)-1)
}

func (c *compiler) newNode(m *message) *node {
	c.nodes++
	return &node{message: m, index: c.nodes - 1, extra: m.slots}
}

func (c *compiler) newTable(index int, layout schema.Table) *table {
	c.tables[index] = &table{Table: layout, index: index, name: c.constant(layout.Name)}
	return c.tables[index]
}

func (c *compiler) node(m *schema.Message) (*node, error) {
	if n, ok := c.compiled[m]; ok {
		return n, nil
	}
	fields, err := c.message(m.Descriptor)
	if err != nil {
		return nil, err
	}
	n := c.newNode(fields)
	c.compiled[m] = n
	if m.Table != 0 {
		n.table = c.newTable(m.Table, c.schema.Layout.Tables[m.Table])
	}
	for _, source := range m.Children {
		target, err := c.node(source.Message)
		if err != nil {
			return nil, err
		}
		name := fmt.Sprintf("%s.%s", m.Descriptor.Name(), source.Field.Name())
		n.children = append(n.children, child{field: n.fields[source.Field.Index()], node: target, name: c.constant(name)})
	}
	return n, nil
}

var joinSlots = map[string]int{
	schema.RowIDColumn:       rowIDSlot,
	schema.ParentRowIDColumn: parentRowIDSlot,
	schema.ParentTableColumn: parentTableSlot,
	schema.ParentFieldColumn: parentFieldSlot,
}

// columns ties each of a table's columns to a slot of its message's frame.
func (c *compiler) columns(m *schema.Message, n *node) {
	for i, source := range m.Sources {
		layout := n.table.Columns[i]
		var (
			f      field
			copied *link
		)
		switch {
		case source.Field == nil:
			f = field{slot: n.extra + joinSlots[layout.Name]}
			n.table.joined = true
		case source.Ancestor != nil:
			n.link = c.link(source)
			f, copied = *n.link.column, n.link
			f.slot, f.decoding = n.extra+linkSlot, asIs
		default:
			f = *n.fields[source.Field.Index()]
		}
		f.describe(layout)
		n.table.columns = append(n.table.columns, column{field: f, place: c.newPlace(n.table, layout, copied)})
	}
}

func (c *compiler) link(source schema.Source) *link {
	ancestor := c.compiled[source.Ancestor]
	f := *ancestor.fields[source.Field.Index()]
	f.describe(ancestor.table.Columns[slices.Index(source.Ancestor.Sources, schema.Source{Field: source.Field})])
	return &link{ancestor: ancestor, column: &f}
}

// ownNode reads a message whose field numbers are the columns' positions, so that Weir's rows are rows like any other.
func (c *compiler) ownNode(index int, own schema.Table) *node {
	t := c.newTable(index, own)
	m := &message{name: own.Name, slots: len(t.Columns)}
	for i, layout := range t.Columns {
		f := &field{slot: i, wireType: protowire.BytesType, fullName: protoreflect.FullName(layout.Name)}
		f.describe(layout)
		if layout.Type == schema.Counter {
			f.wireType = protowire.VarintType
		}
		f.chained = f.kind == timestampKind
		m.add(protowire.Number(i+1), f)
		t.columns = append(t.columns, column{field: *f, place: c.newPlace(t, layout, nil)})
	}
	n := c.newNode(m)
	n.table = t
	return n
}
