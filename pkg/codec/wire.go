package codec

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir-data/weir/pkg/wire"
)

// MaxDepth is how deeply messages may nest: room for a call tree as deep as the EVM allows, with a wrapper at each level.
const MaxDepth = 2500

// value is one value of a field, whose kind says how to read it. It is a number's bits, or the start and end of text
// on the wire, or with constantFlag an index into the plan's constants, or the first and last item of a message.
// It holds no pointer, so the garbage collector has nothing to do with frames.
type value uint64

const constantFlag value = 1 << 63

func pair(high, low int) value { return value(high)<<32 | value(low) }

func (v value) split() (high, low int) { return int(v >> 32), int(uint32(v)) }

// slot is what a scan found of one field: the last value, or for a chained field the first and last item.
type slot struct {
	bits value
	// count is how many values there are. It is 0 for an unset field.
	count int
}

// item is one occurrence of a chained field.
type item struct {
	bits   value
	next   int32
	packed bool
}

// frame is a scanned message.
type frame []slot

// get returns a field that is no list or map, and false for NULL.
func (fr frame) get(f *field) (value, bool) {
	s := &fr[f.slot]
	if s.count == 0 {
		return f.fallback, !f.Nullable
	}
	if f.decoding == asIs {
		return s.bits, true
	}
	return f.decode(s.bits), true
}

// reader scans one block's bytes. Frames and items are stacks, which grow and shrink with the nesting.
type reader struct {
	wire      []byte
	constants [][]byte
	slots     []slot
	items     []item
	depth     int
}

// mark is the height of the stacks.
type mark struct{ slots, items, depth int }

func (r *reader) mark() mark { return mark{len(r.slots), len(r.items), r.depth} }

func (r *reader) release(m mark) {
	r.slots, r.items, r.depth = r.slots[:m.slots], r.items[:m.items], m.depth
}

// start returns the whole of encoded as a message. Item 0 is empty, so that the zero value is an empty message.
func (r *reader) start(encoded []byte) value {
	r.wire = encoded
	r.release(mark{})
	r.items = append(r.items, item{}, item{bits: pair(0, len(encoded))})
	return pair(1, 1)
}

func (r *reader) text(v value) []byte {
	if v&constantFlag != 0 {
		return r.constants[uint32(v)]
	}
	start, end := v.split()
	return r.wire[start:end]
}

// open scans a message, merging its occurrences, into a frame with extra slots at its end. The frame is valid until
// an earlier mark is released.
func (r *reader) open(m *message, v value, extra int) (frame, error) {
	if r.depth++; r.depth > MaxDepth {
		return nil, fmt.Errorf("%s is nested more than %d deep", m.name, MaxDepth)
	}
	base, size := len(r.slots), m.slots+extra
	r.slots = slices.Grow(r.slots, size)[:base+size]
	fr := frame(r.slots[base:])
	clear(fr)
	for i, last := v.split(); ; i = int(r.items[i].next) {
		if at, ok := r.scan(m, fr, r.items[i].bits); !ok {
			return nil, fmt.Errorf("the output is not a valid %s at byte %d: check that the descriptors are the module's own", m.name, at)
		}
		if i == last {
			break
		}
	}
	return fr, nil
}

// scan notes the fields in one stretch of the wire. It gives the offset of a malformed field, and false.
func (r *reader) scan(m *message, fr frame, extent value) (int, bool) {
	pos, end := extent.split()
	encoded := r.wire[:end]
	for pos < len(encoded) {
		var (
			number   protowire.Number
			wireType protowire.Type
			bits     value
			at       = pos
		)
		// Nearly every field has a tag of one byte, and then a length or value of one byte. Reading those
		// here spares the call to the scanner, which would add 3% to the time of a row.
		switch tag := encoded[pos]; {
		case pos+1 >= len(encoded) || tag|encoded[pos+1] >= 0x80 || tag < 8 || tag&5 != 0:
			if number, wireType, bits, pos = readField(encoded, pos); pos < 0 {
				return at, false
			}
		case protowire.Type(tag&7) == protowire.VarintType:
			number, wireType, bits, pos = protowire.Number(tag>>3), protowire.VarintType, value(encoded[pos+1]), pos+2
		default:
			if pos += 2 + int(encoded[pos+1]); pos > len(encoded) {
				return at, false
			}
			number, wireType, bits = protowire.Number(tag>>3), protowire.BytesType, pair(at+2, pos)
		}
		switch f := m.field(number); {
		case f == nil:
		case wireType == f.wireType && !f.chained && f.oneof == 0:
			fr[f.slot] = slot{bits: bits, count: 1}
		case !r.note(fr, f, wireType, bits):
			return at, false
		}
	}
	return 0, true
}

// readField reads the field at pos, and gives the position after it, or -1.
func readField(encoded []byte, pos int) (number protowire.Number, wireType protowire.Type, bits value, next int) {
	f := wire.Scan(encoded[pos:])
	if !f.Next() {
		return 0, 0, 0, -1
	}
	wireType, bits = protowire.Type(f.Tag&7), value(f.Value)
	if wireType == protowire.BytesType || wireType == protowire.StartGroupType {
		bits = pair(pos+f.Offset(), pos+f.Offset()+len(f.Bytes()))
	}
	return f.Number(), wireType, bits, pos + len(f.Field())
}

// note takes in an occurrence of a field. One with the wrong wire type is an unknown field, as it is to the protobuf
// library. It returns false for a malformed packed list.
func (r *reader) note(fr frame, f *field, wireType protowire.Type, bits value) bool {
	count, packed := 1, wireType != f.wireType
	if packed {
		if !f.packable || wireType != protowire.BytesType {
			return true
		}
		if count = countPacked(r.text(bits), f.wireType); count <= 0 {
			return count == 0
		}
	}
	if f.oneof != 0 {
		if chosen := fr[f.oneof]; chosen.count != 0 && int(chosen.bits) != f.slot {
			fr[chosen.bits] = slot{}
		}
		fr[f.oneof] = slot{bits: value(f.slot), count: 1}
	}
	if !f.chained {
		fr[f.slot] = slot{bits: bits, count: 1}
		return true
	}
	r.items = append(r.items, item{bits: bits, packed: packed})
	r.chain(&fr[f.slot], len(r.items)-1, count)
	return true
}

func (r *reader) chain(s *slot, index, count int) {
	first, last := s.bits.split()
	if s.count == 0 {
		first = index
	} else {
		r.items[last].next = int32(index)
	}
	s.bits, s.count = pair(first, index), s.count+count
}

// countPacked gives -1 for a malformed run.
func countPacked(run []byte, wireType protowire.Type) (count int) {
	for ; len(run) > 0; count++ {
		_, size := wire.Scalar(run, wireType)
		if size < 0 {
			return -1
		}
		run = run[size:]
	}
	return count
}

// cursor goes through a list's elements, or a map's entries once it is settled. Call next while left is above 0.
type cursor struct {
	left int
	item int
	run  []byte
}

func (fr frame) list(f *field) cursor {
	s := fr[f.slot]
	first, _ := s.bits.split()
	return cursor{left: s.count, item: first}
}

func (r *reader) next(c *cursor, f *field) value {
	c.left--
	if len(c.run) == 0 {
		index := c.item
		it := r.items[index]
		c.item = int(it.next)
		switch {
		case f.kind == structKind || f.kind == mapKind || f.kind == timestampKind:
			return pair(index, index)
		case !it.packed:
			return f.decode(it.bits)
		}
		c.run = r.text(it.bits)
	}
	bits, size := wire.Scalar(c.run, f.wireType)
	c.run = c.run[size:]
	return f.decode(value(bits))
}
