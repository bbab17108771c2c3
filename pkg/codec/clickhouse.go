package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weir-data/weir/pkg/schema"
)

// The buffers of the system columns, which come first.
const (
	blockNumberStream = iota
	blockTimeStream
	versionStream
	deletedStream
	rowIDStream
	systemStreams
)

var littleEndian = binary.LittleEndian

// native is a ClickHouse column as consecutive buffers: the lengths of its arrays, outermost first, then any null
// map, then the values. Lengths become Native's running offsets only in a chunk, so that buffers simply concatenate.
type native struct {
	arrays, streams int
	// unsent is a system column that the table's chunks leave out.
	unsent bool
}

func (t *table) planNatives() {
	t.streams = 0
	add := func(n native) (first int) {
		t.natives = append(t.natives, n)
		t.streams += n.streams
		return t.streams - n.streams
	}
	place := func(c *column, arrays int) {
		n := native{arrays: arrays, streams: arrays + 1}
		if c.List && c.kind != structKind {
			n.arrays++
			n.streams++
		} else if c.Nullable {
			n.streams++
		}
		c.stream = add(n) + arrays
	}
	if t.index != 0 {
		for i := range systemStreams {
			add(native{streams: 1, unsent: i == versionStream && t.LeavesOut(schema.VersionColumn) || i == rowIDStream && t.LeavesOut(schema.RowIDColumn)})
		}
	}
	t.columns = slices.DeleteFunc(t.columns, func(c column) bool { return c.Name == schema.RowIDColumn })
	for i := range t.columns {
		c := &t.columns[i]
		if c.kind != structKind && c.kind != mapKind {
			place(c, 0)
		}
		for j, layout := range c.Members {
			member := column{field: *c.message.fields[j]}
			member.Name = c.Name + "." + layout.Name
			member.Upstream, member.Nullable = layout.Upstream, layout.Nullable
			place(&member, 1)
			c.members = append(c.members, member)
		}
	}
	if t.index == 0 {
		add(native{streams: 1, unsent: t.LeavesOut(t.VersionColumn())})
		add(native{streams: 1})
	}
}

func (b *Batch) clickHouseRow(r *rows, columns []column, fr frame) error {
	for i := range columns {
		c := &columns[i]
		if b.at = c.place; c.kind == structKind || c.kind == mapKind {
			if err := b.clickHouseNested(r, c, fr); err != nil {
				return err
			}
		} else if err := b.clickHouseCell(r.streams[c.stream:], &c.field, fr); err != nil {
			return c.blame(err)
		}
	}
	return nil
}

// clickHouseNested gives each member's array an element for each message: none or one, unless the field is repeated.
func (b *Batch) clickHouseNested(r *rows, c *column, fr frame) error {
	if c.kind == mapKind {
		if err := b.settleMap(&c.field, fr, true); err != nil {
			return c.blame(err)
		}
	}
	list, single := fr.list(&c.field), c.kind == structKind && !c.List
	if single {
		list.left = min(list.left, 1)
	}
	for i := range c.members {
		lengths := &r.streams[c.members[i].stream-1]
		*lengths = littleEndian.AppendUint64(*lengths, uint64(list.left))
	}
	for top := b.mark(); list.left > 0; b.release(top) {
		v := b.next(&list, &c.field)
		if single {
			v, _ = fr.get(&c.field)
		}
		element, err := b.open(c.message, v, 0)
		if err != nil {
			return c.blame(err)
		}
		for i := range c.members {
			member := &c.members[i]
			if err := b.clickHouseCell(r.streams[member.stream:], &member.field, element); err != nil {
				return member.blame(err)
			}
		}
		if b.measure(r); b.size > b.limit {
			return c.blame(errTooLarge)
		}
	}
	return nil
}

// clickHouseCell writes a field to the buffers that streams begins with.
func (b *Batch) clickHouseCell(streams [][]byte, f *field, fr frame) (err error) {
	v, set := fr.get(f)
	if f.Nullable {
		if !set {
			streams[0] = append(streams[0], 1)
			streams[1] = append(streams[1], make([]byte, max(f.width, 1))...)
			return nil
		}
		streams[0], streams = append(streams[0], 0), streams[1:]
	}
	switch {
	case f.kind == structKind || f.kind == mapKind:
		b.document, err = b.jsonField(b.document[:0], f, fr)
		streams[0] = appendString(streams[0], b.document)
	case f.List:
		list, start := fr.list(f), len(streams[1])
		streams[0] = littleEndian.AppendUint64(streams[0], uint64(list.left))
		for list.left > 0 && err == nil {
			if streams[1], err = b.clickHouseValue(streams[1], f, b.next(&list, f)); len(streams[1])-start > MaxBlockSize {
				return errTooLarge
			}
		}
	default:
		streams[0], err = b.clickHouseValue(streams[0], f, v)
	}
	return err
}

// clickHouseValue returns out even with an error, since the caller stores it.
func (b *Batch) clickHouseValue(out []byte, f *field, v value) ([]byte, error) {
	switch f.kind {
	case stringKind:
		text, err := b.storedText(f, v)
		return appendString(out, text), err
	case bytesKind:
		if f.Encoding == schema.Raw {
			return appendString(out, b.text(v)), nil
		}
		b.scratch = appendBytes(b.scratch[:0], b.text(v), f.Encoding)
		return appendString(out, b.scratch), nil
	case boolKind:
		return append(out, byte(v)), nil
	case int32Kind, uint32Kind, floatKind, enumKind:
		return littleEndian.AppendUint32(out, uint32(v)), nil
	case timestampKind:
		micros, err := b.timestamp(v)
		if err == nil && f.Upstream {
			return appendSeconds(out, micros)
		}
		if err == nil && !isUsualTime(micros) {
			err = fmt.Errorf("%s, and ClickHouse holds no others even with --unbounded: emit such times as integers", unusualTime(micros))
		}
		return littleEndian.AppendUint64(out, uint64(micros)), err
	case numberKind:
		d, err := b.number(f, v)
		if err != nil {
			return out, err
		}
		words, fits := d.integer(f.Scale, f.width, f.signed)
		if !fits {
			return out, overflow(f, b.text(v))
		}
		for _, word := range words[:f.width/8] {
			out = littleEndian.AppendUint64(out, word)
		}
		return out, nil
	default:
		return littleEndian.AppendUint64(out, uint64(v)), nil
	}
}

// appendSeconds writes a DateTime.
func appendSeconds(out []byte, micros int64) ([]byte, error) {
	if micros < 0 || micros/1e6 > math.MaxUint32 {
		return out, errors.New("an adopted table holds times from 1970 to 2106 only: load into another --schema")
	}
	return littleEndian.AppendUint32(out, uint32(micros/1e6)), nil
}

func appendString(out, text []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(text))), text...)
}

// fillSystemColumns writes, for all of a block's rows at once, the columns that no field fills. A row's version is
// its block's number, so that loading a block twice gives the same rows.
func (b *Batch) fillSystemColumns(t *table, r *rows) {
	count, version, deleted := r.inBlock-r.cut, len(r.streams)-2, len(r.streams)-1
	if t.index != 0 {
		version, deleted = versionStream, deletedStream
		r.streams[blockNumberStream] = appendRepeated(r.streams[blockNumberStream], b.block.Number, count)
		if t.Upstream {
			for range count { // The block's row in _blocks_ has checked the range.
				r.streams[blockTimeStream] = littleEndian.AppendUint32(r.streams[blockTimeStream], uint32(b.block.Time.Unix()))
			}
		} else {
			r.streams[blockTimeStream] = appendRepeated(r.streams[blockTimeStream], uint64(b.block.Time.UnixMicro()), count)
		}
		ids := r.streams[rowIDStream]
		for id := range count {
			ids = littleEndian.AppendUint32(ids, uint32(r.cut+id))
		}
		r.streams[rowIDStream] = ids
	}
	r.streams[version] = appendRepeated(r.streams[version], b.block.Number, count)
	r.streams[deleted] = append(r.streams[deleted], make([]byte, count)...)
	b.measure(r)
}

func appendRepeated(out []byte, word uint64, count int) []byte {
	for range count {
		out = littleEndian.AppendUint64(out, word)
	}
	return out
}

func joinColumns(out []byte, columns []native, streams [][]byte) []byte {
	for _, c := range columns {
		if c.unsent {
			streams = streams[c.streams:]
			continue
		}
		start := len(out)
		out = append(out, 0, 0, 0, 0)
		for _, lengths := range streams[:c.arrays] {
			for offset := uint64(0); len(lengths) > 0; lengths = lengths[8:] {
				offset += littleEndian.Uint64(lengths)
				out = littleEndian.AppendUint64(out, offset)
			}
		}
		for _, stream := range streams[c.arrays:c.streams] {
			out = append(out, stream...)
		}
		littleEndian.PutUint32(out[start:], uint32(len(out)-start-4))
		streams = streams[c.streams:]
	}
	return out
}

// SplitColumns returns the Native data of each column in a ClickHouse chunk, in the order of the table's
// ClickHouseColumns. The results are parts of chunk.
func SplitColumns(chunk []byte) ([][]byte, error) {
	var columns [][]byte
	for len(chunk) > 0 {
		if len(chunk) < 4 || uint64(littleEndian.Uint32(chunk)) > uint64(len(chunk)-4) {
			return nil, errors.New("a chunk ends in the middle of a column")
		}
		end := 4 + int(littleEndian.Uint32(chunk))
		columns, chunk = append(columns, chunk[4:end:end]), chunk[end:]
	}
	return columns, nil
}
