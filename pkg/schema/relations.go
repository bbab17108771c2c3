package schema

import (
	"fmt"
	"regexp"
	"strings"
)

// relate adds what ties the tables together. Each step needs the one before it done on every table.
func (d *deriver) relate() error {
	steps := []func(*draft) error{
		d.linkToParent,
		(*draft).settleKeys,
		d.addForeignKeys,
		func(t *draft) (err error) {
			t.ClickHouse, err = t.clickHouseOptions()
			t.sortColumns()
			return err
		},
	}
	for _, step := range steps {
		for _, t := range d.drafts {
			if err := step(t); err != nil {
				return fmt.Errorf("message %s: %w", t.message.Descriptor.FullName(), err)
			}
		}
	}
	if !d.upstream() {
		d.addJoinColumns()
	}
	return nil
}

var referenceSyntax = regexp.MustCompile(`(?is)^\s*(\S.*?)\s+on\s+(\S.*?)\s*$`)

// reference finds the table and column in "TABLE on COLUMN".
func (d *deriver) reference(option, text string) (*draft, int, error) {
	parts := referenceSyntax.FindStringSubmatch(text)
	if parts == nil {
		return nil, 0, fmt.Errorf(`%s is %q: write it as "TABLE on COLUMN"`, option, text)
	}
	var exact, folded []*draft
	for _, t := range d.drafts {
		if t.wanted == parts[1] {
			exact = append(exact, t)
		} else if strings.EqualFold(t.wanted, parts[1]) {
			folded = append(folded, t)
		}
	}
	if len(exact) == 0 {
		exact = folded
	}
	if len(exact) != 1 {
		return nil, 0, fmt.Errorf("%s is %q, but the output has %d tables named %q: give exactly one message that name with the schema.table option",
			option, text, len(exact), parts[1])
	}
	target := exact[0]
	i := target.find(parts[2])
	if i < 0 {
		return nil, 0, fmt.Errorf("%s is %q, but that table has no column %q: name one of its fields", option, text, parts[2])
	}
	return target, i, target.Columns[i].checkKey()
}

// linkToParent adds the child_of column.
func (d *deriver) linkToParent(t *draft) error {
	text := t.options.GetChildOf()
	if text == "" {
		return nil
	}
	parent, i, err := d.reference("child_of", text)
	if err != nil {
		return err
	}
	if !reaches(parent.message, t.message, nil) {
		return fmt.Errorf("child_of is %q, but that table's message never contains this one: use foreign_key on a field instead", text)
	}
	source := parent.sources[i]
	if source.Ancestor == nil {
		source.Ancestor = parent.message
	}
	orphans := d.Root == t.message || d.Root != source.Ancestor && reaches(d.Root, t.message, source.Ancestor)
	c := parent.Columns[i]
	c.Key, c.Nullable = true, c.Nullable || orphans
	if !t.names.take(c) {
		c.Name = truncate(strings.ReplaceAll(parent.Name, ".", "_")+"_"+c.Name, maxNameSize)
		if !t.names.take(c) {
			t.names.rename(&c, "parent")
		}
	}
	t.add(c, source, nil)
	return nil
}

// reaches reports whether from can contain target, by a path that does not go through avoid.
func reaches(from, target, avoid *Message) bool {
	found := false
	descend(from, func(m *Message) bool {
		found = found || m == target
		return !found && m != avoid
	})
	return found
}

// descend visits once each message that from contains, and goes into those for which visit says so.
func descend(from *Message, visit func(*Message) bool) {
	seen := map[*Message]bool{}
	for pending := []*Message{from}; len(pending) > 0; pending = pending[1:] {
		for _, child := range pending[0].Children {
			if !seen[child.Message] {
				seen[child.Message] = true
				if visit(child.Message) {
					pending = append(pending, child.Message)
				}
			}
		}
	}
}

func (d *deriver) addForeignKeys(t *draft) error {
	for i, c := range t.Columns {
		option, text, childOf := "foreign_key", t.fieldOptions[i].GetForeignKey(), t.sources[i].Ancestor != nil
		if childOf {
			option, text = "child_of", t.options.GetChildOf()
		}
		if text == "" {
			continue
		}
		target, j, err := d.reference(option, text)
		if err != nil {
			return err
		}
		if err := c.checkKey(); err != nil {
			return err
		}
		// A child may copy any column of its parent, but only a key can be referred to.
		if name := target.Columns[j].Name; !childOf || target.identifiedBy(name) {
			t.ForeignKeys = append(t.ForeignKeys, ForeignKey{Column: c.Name, Table: target.Name, References: name, ChildOf: childOf})
			t.targets = append(t.targets, target)
		}
	}
	return nil
}

// addJoinColumns lets a query tell where each row was found. A table gets only the columns that can differ between
// its rows. child_of is no substitute, since it may copy any column of any table above.
func (d *deriver) addJoinColumns() {
	linked := func(t *draft) bool { return !t.Annotated || !d.firstRules() }
	parents, fields, numbered := map[*draft]int{}, map[*Message]int{}, map[*draft]bool{}
	for _, parent := range d.drafts {
		descend(parent.message, func(m *Message) bool {
			child := d.draftOf[m]
			if child != nil && linked(child) {
				parents[child]++
				numbered[parent] = true
			}
			return child == nil
		})
	}
	for _, m := range d.messages {
		for _, child := range m.Children {
			fields[child.Message]++
		}
	}
	for _, t := range d.drafts {
		addIf := func(needed bool, name string, of Type) {
			if needed {
				t.add(Column{Name: name, Type: of, Nullable: name != RowIDColumn}, Source{}, nil)
			}
		}
		addIf(numbered[t], RowIDColumn, RowID)
		addIf(parents[t] > 0, ParentRowIDColumn, RowID)
		addIf(parents[t] > 1, ParentTableColumn, String)
		addIf(fields[t.message] > 1 && linked(t), ParentFieldColumn, String)
	}
}
