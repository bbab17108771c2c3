package codec

import "fmt"

// origin is where a message was found, as the join columns' slots.
type origin struct {
	rowID, table, field slot
}

// walk writes a message's row, and then those of the messages in it, in field and list order.
func (b *Batch) walk(n *node, v value, from origin) error {
	top := b.mark()
	fr, err := b.open(n.message, v, extraSlots)
	if err != nil {
		return err
	}
	if t := n.table; t != nil {
		id := slot{bits: value(b.tables[t.index].inBlock), count: 1}
		if t.joined {
			extra := fr[n.extra:]
			extra[rowIDSlot], extra[parentRowIDSlot], extra[parentTableSlot], extra[parentFieldSlot] = id, from.rowID, from.table, from.field
		}
		if n.link != nil {
			fr[n.extra+linkSlot] = b.inherit(n.link)
		}
		if err := b.row(t, fr); err != nil {
			return err
		}
		from.rowID, from.table = id, slot{bits: t.name, count: 1}
	}
	if len(n.children) > 0 {
		outer := b.enclosing[n.index]
		b.enclosing[n.index] = fr
		err = b.walkChildren(n, fr, from)
		b.enclosing[n.index] = outer
	}
	b.release(top)
	return err
}

func (b *Batch) walkChildren(n *node, fr frame, from origin) error {
	for _, c := range n.children {
		from.field = slot{bits: c.name, count: 1}
		if !c.field.List && c.field.kind != mapKind {
			if v, set := fr.get(c.field); set {
				if err := b.walk(c.node, v, from); err != nil {
					return err
				}
			}
			continue
		}
		if c.field.kind == mapKind {
			if err := b.settleMap(c.field, fr, false); err != nil {
				return err
			}
		}
		for list := fr.list(c.field); list.left > 0; {
			if err := b.walk(c.node, b.next(&list, c.field), from); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Batch) inherit(l *link) slot {
	if ancestor := b.enclosing[l.ancestor.index]; ancestor != nil {
		if v, set := ancestor.get(l.column); set {
			return slot{bits: v, count: 1}
		}
	}
	return slot{}
}

func (b *Batch) row(t *table, fr frame) error {
	r := &b.tables[t.index]
	if r.inBlock == 0 {
		b.touched, r.chunksBefore, r.sizeBefore = append(b.touched, t), len(r.chunks), r.size
		for i, stream := range r.streams {
			r.before[i] = len(stream)
		}
	}
	r.inBlock++
	before := r.size
	var err error
	switch b.plan.format {
	case Postgres:
		err = b.postgresRow(r, t, fr)
	case ClickHouse:
		err = b.clickHouseRow(r, t.columns, fr)
	case JSON:
		err = b.jsonRow(r, t, fr)
	}
	if b.measure(r); err == nil && r.size-before > t.shortRow {
		err = b.checkKeys(t, fr)
	}
	if err != nil {
		return fmt.Errorf("table %q, %w", t.Name, err)
	}
	if b.size > b.limit {
		return fmt.Errorf("table %q: %w", t.Name, errTooLarge)
	}
	if r.size-r.sizeBefore >= cutSize {
		b.cutBlock(t, r)
	}
	return nil
}

func (c *column) blame(err error) error {
	return fmt.Errorf("column %q: %w", c.Name, err)
}
