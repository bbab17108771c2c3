package edits

import (
	"encoding/binary"
	"errors"
	"slices"
)

var errMalformed = errors.New("a chunk does not hold whole edits: run the same release of Weir for extractor and loader")

// Reader steps through the edits of a chunk, in place.
type Reader struct {
	// Edit is valid until the next call of Next, and for as long as the chunk is.
	Edit Edit
	// Err is set at a chunk that holds anything but the edits that it should.
	Err error

	rest   []byte
	left   int
	fields []Field
}

// NewReader returns a reader that is before the first of a chunk's rows.
func NewReader(chunk []byte, rows int) *Reader { return &Reader{rest: chunk, left: rows} }

// Next moves to the next edit. It returns false at the end, or once Err is set.
func (r *Reader) Next() bool {
	if r.Err != nil || len(r.rest) == 0 && r.left == 0 {
		return false
	}
	if r.left--; r.left < 0 || !r.read() {
		r.Err = errMalformed
	}
	return r.Err == nil
}

// The fields of a row, in order.
const (
	blockField = iota
	_          // The block's time.
	targetField
	operationField
	keySizeField
	columnsField
	valuesField
	mergesField
	width
)

func (r *Reader) read() (ok bool) {
	if len(r.rest) < 2 || binary.BigEndian.Uint16(r.rest) != width {
		return false
	}
	r.rest = r.rest[2:]
	var row [width][]byte
	for i := range row {
		if row[i], r.rest, ok = cut(r.rest); !ok {
			return false
		}
	}
	operations := [...]Operation{Insert, Update, Upsert, Delete}
	operation := slices.IndexFunc(operations[:], func(o Operation) bool { return string(o) == string(row[operationField]) })
	if operation < 0 || len(row[blockField]) != 8 || len(row[keySizeField]) != 4 {
		return false
	}
	keySize := binary.BigEndian.Uint32(row[keySizeField])
	if !r.readFields(row[columnsField], row[valuesField], row[mergesField]) || uint64(keySize) > uint64(len(r.fields)) {
		return false
	}
	r.Edit = Edit{
		Block: binary.BigEndian.Uint64(row[blockField]), Table: row[targetField], Operation: operations[operation],
		Key: r.fields[:keySize], Fields: r.fields[keySize:],
	}
	return true
}

func (r *Reader) readFields(columns, values, merges []byte) (ok bool) {
	// An array begins with five words, or with three if it is empty.
	const header = 5 * 4
	columns, values = columns[min(header, len(columns)):], values[min(header, len(values)):]
	r.fields = r.fields[:0]
	for _, merge := range merges {
		f := Field{Merge: Merge(merge)}
		if f.Merge != Set && f.Merge != Add && f.Merge != Max && f.Merge != Min && f.Merge != SetIfNull {
			return false
		}
		if f.Column, columns, ok = cut(columns); !ok {
			return false
		}
		if f.Value, values, ok = cut(values); !ok {
			return false
		}
		r.fields = append(r.fields, f)
	}
	return len(columns)+len(values) == 0
}

// cut takes a value off the front, where it follows its size.
func cut(data []byte) (value, rest []byte, ok bool) {
	if len(data) < 4 {
		return nil, nil, false
	}
	end := 4 + uint64(binary.BigEndian.Uint32(data))
	if end > uint64(len(data)) {
		return nil, nil, false
	}
	return data[4:end:end], data[end:], true
}
