package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
	"github.com/weir-data/weir/pkg/descriptor"
	"github.com/weir-data/weir/pkg/graph"
)

// The most that one output may reach.
const (
	MaxTables   = 2000
	MaxMessages = 10000
	MaxColumns  = 200000 // in all tables together, members included
)

// The versions of the rules by which a descriptor gives tables. A dataset keeps the version that made it.
const (
	// FirstRules link no annotated table to the row that contained it, and ignore some annotations.
	FirstRules = 1
	// Rules are those of a new dataset. They refuse an annotation that they cannot follow, so an output may derive
	// under one version and not under the other.
	Rules = 2
)

// Options are the choices that the descriptor leaves open.
type Options struct {
	BytesEncoding BytesEncoding
	// Rules is a version of the rules, or 0 for the newest.
	Rules  int
	Leeway Leeway
}

// Schema is a Layout, and how an output message fills it.
type Schema struct {
	Layout  Layout
	Options Options
	// Annotated is false when no table is, so that there is no key.
	Annotated bool
	Root      *Message
}

// Message is one message type's part in the layout. Messages form a graph, which may have cycles.
type Message struct {
	Descriptor protoreflect.MessageDescriptor
	// Table is an index into the layout, or 0 for a message that is only walked through.
	Table int
	// Sources has an entry for each of the table's Columns.
	Sources []Source
	// Children are the fields that lead to rows, in declared order.
	Children []Child
}

// Child is a field whose values are walked. For a map, Message is the entry.
type Child struct {
	Field   protoreflect.FieldDescriptor
	Message *Message
}

// Source says where a column's value comes from. It is empty for the join columns, which their names explain.
type Source struct {
	Field protoreflect.FieldDescriptor
	// Ancestor is set for a child_of column: Field is then read from the nearest enclosing message of that type.
	Ancestor *Message
}

type deriver struct {
	*Schema
	// messages are all that the root reaches outside inline fields, in the order found.
	messages []*Message
	byName   map[protoreflect.FullName]*Message
	options  map[*Message]*schemav1.Table
	// keyed messages have a field that is a key, or refers to one.
	keyed   map[*Message]bool
	drafts  []*draft
	draftOf map[*Message]*draft
	columns int
}

// Derive works out the tables for a module's output message.
func Derive(root protoreflect.MessageDescriptor, o Options) (*Schema, error) {
	encoding, err := ParseBytesEncoding(string(o.BytesEncoding))
	if err != nil {
		return nil, err
	}
	if o.BytesEncoding, o.Rules = encoding, cmp.Or(o.Rules, Rules); (o.Rules < FirstRules || o.Rules > Rules) && o.Rules != UpstreamRules {
		return nil, fmt.Errorf("the tables follow version %d of the rules, and this release knows %d to %d: upgrade Weir", o.Rules, FirstRules, Rules)
	}
	if err := checkDefined(root); err != nil {
		return nil, err
	}
	d := &deriver{
		Schema:  &Schema{Options: o},
		keyed:   map[*Message]bool{},
		byName:  map[protoreflect.FullName]*Message{},
		options: map[*Message]*schemav1.Table{},
		draftOf: map[*Message]*draft{},
	}
	if d.Root, err = d.discover(root); err != nil {
		return nil, err
	}
	if err := d.draftTables(); err != nil {
		return nil, err
	}
	d.prune()
	if err := nameTables(d.drafts); err != nil {
		return nil, err
	}
	if err := d.relate(); err != nil {
		return nil, err
	}
	if err := d.checkNoneIgnored(); err != nil {
		return nil, err
	}
	d.order()
	if d.Options.Leeway, err = o.Leeway.spelledAs(d.Layout); err != nil {
		return nil, err
	}
	return d.Schema, nil
}

// firstRules is true of upstream's too, which ignore the same annotations.
func (s *Schema) firstRules() bool { return s.Options.Rules == FirstRules || s.upstream() }

func (s *Schema) upstream() bool { return s.Options.Rules == UpstreamRules }

// checkDefined refuses an output that reaches a type which its descriptors only name.
func checkDefined(root protoreflect.MessageDescriptor) error {
	messages := descriptor.Messages(root)
	if len(messages) > MaxMessages {
		return fmt.Errorf("the output reaches more than %d message types: choose a module with a smaller output", MaxMessages)
	}
	for _, message := range messages {
		for field := range descriptor.Each(message.Fields()) {
			if descriptor.HoldsMessages(field) && field.Message().IsPlaceholder() || field.Enum() != nil && field.Enum().IsPlaceholder() {
				return fmt.Errorf("the type of field %s is not among the descriptors: pack its file too, or give --proto-file-override", field.FullName())
			}
		}
	}
	return nil
}

func (d *deriver) discover(message protoreflect.MessageDescriptor) (*Message, error) {
	if m, ok := d.byName[message.FullName()]; ok {
		return m, nil
	}
	m := &Message{Descriptor: message}
	d.byName[message.FullName()] = m
	d.messages = append(d.messages, m)
	options, err := TableOptions(message)
	if err != nil {
		return nil, err
	}
	if options != nil {
		d.options[m] = options
	}
	for field := range descriptor.Each(message.Fields()) {
		options, err := ColumnOptions(field)
		if err != nil {
			return nil, err
		}
		d.keyed[m] = d.keyed[m] || keyOption(options) != ""
		if !descriptor.HoldsMessages(field) || options.GetInline() {
			continue
		}
		child, err := d.discover(field.Message())
		if err != nil {
			return nil, err
		}
		m.Children = append(m.Children, Child{Field: field, Message: child})
	}
	return m, nil
}

// selective reports whether only annotated messages become tables. The output's own file decides that, so that
// importing somebody's annotated message does not make every other table vanish.
func (d *deriver) selective() bool {
	file := d.Root.Descriptor.ParentFile()
	for m := range d.options {
		if m.Descriptor.ParentFile().Path() == file.Path() {
			return true
		}
	}
	return len(d.options) > 0 && importsOptions(file)
}

// annotated reports whether a message asks to be a table.
func (d *deriver) annotated(m *Message) bool {
	return d.options[m] != nil || d.keyed[m] && !d.firstRules()
}

// selected reports whether a message is a table of a selective layout. A map's entry cannot be annotated, so it is
// one if its value leads to a table, whose rows would otherwise lose their key in the map.
func (d *deriver) selected(m *Message) bool {
	found := d.annotated(m)
	if m.Descriptor.IsMapEntry() && !d.firstRules() {
		descend(m, func(inner *Message) bool {
			found = found || d.annotated(inner)
			return !found
		})
	}
	return found
}

func (d *deriver) draftTables() error {
	selective := d.selective()
	for _, m := range d.messages {
		if selective && !d.selected(m) {
			continue
		}
		table, err := d.draft(m, selective)
		if err != nil {
			return fmt.Errorf("message %s: %w", m.Descriptor.FullName(), err)
		}
		d.Annotated = d.Annotated || table.Annotated
		if len(table.Columns) > 0 || table.Annotated && !d.firstRules() {
			d.drafts = append(d.drafts, table)
			d.draftOf[m] = table
		}
	}
	switch name := d.Root.Descriptor.FullName(); {
	case len(d.drafts) == 0:
		return fmt.Errorf("%s gives no table, since it reaches no message with a field to store: choose another module", name)
	case len(d.drafts) > MaxTables:
		return fmt.Errorf("%s gives %d tables, more than %d: mark the ones you need with the schema.table option", name, len(d.drafts), MaxTables)
	}
	return nil
}

// prune drops the children that lead to no table, so that their bytes are never read.
func (d *deriver) prune() {
	parents := map[*Message][]*Message{}
	for _, m := range d.messages {
		for _, child := range m.Children {
			parents[child.Message] = append(parents[child.Message], m)
		}
	}
	useful := map[*Message]bool{}
	for _, m := range graph.Reach(func(m *Message) []*Message { return parents[m] }, slices.Collect(maps.Keys(d.draftOf))...) {
		useful[m] = true
	}
	for _, m := range d.messages {
		m.Children = slices.DeleteFunc(m.Children, func(c Child) bool { return !useful[c.Message] })
	}
}

// order lays the tables out, each after those that it refers to.
func (d *deriver) order() {
	d.Layout.Tables = []Table{blocksTable()}
	for _, table := range graph.Reach(func(t *draft) []*draft { return t.targets }, d.drafts...) {
		table.message.Table, table.message.Sources = len(d.Layout.Tables), table.sources
		d.Layout.Tables = append(d.Layout.Tables, table.Table)
	}
	for i, t := range d.Layout.Tables {
		if d.upstream() {
			d.Layout.Tables[i] = t.asUpstream()
		}
	}
}
