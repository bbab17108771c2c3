package checksum

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/weir-data/weir/pkg/schema"
)

// form is how a value must be read so that what PostgreSQL gives back hashes like what it was sent.
type form uint8

const (
	verbatim form = iota
	numeric
	double
	jsonb
	ignored
)

var forms = map[string]form{"NUMERIC": numeric, "DOUBLE PRECISION": double, "JSONB": jsonb}

type postgresColumn struct {
	form
	array bool
	// narrow is a block number of four bytes, as in tables that were adopted.
	narrow bool
}

func postgresColumns(t schema.Table, ignoredNames []string) []postgresColumn {
	columns := make([]postgresColumn, len(t.PostgresColumns())-len(t.Columns))
	for _, c := range t.Columns {
		column := postgresColumn{form: forms[c.PostgresElement()], array: c.List}
		if slices.Contains(ignoredNames, c.Name) {
			column.form = ignored
		}
		columns = append(columns, column)
	}
	columns[0].narrow = t.Upstream
	return columns
}

var bigEndian = binary.BigEndian

// hashPostgres hashes each run of verbatim fields as one, with their lengths.
func (s *Summer) hashPostgres(columns []postgresColumn, chunk []byte, add func(block, hash uint64)) {
	for at := 0; at < len(chunk); {
		at += 2 // The count of fields.
		hash, run, block := uint64(seed), at, bigEndian.Uint64(chunk[at+4:])
		if columns[0].narrow {
			block >>= 32
		}
		for _, c := range columns {
			size := int(int32(bigEndian.Uint32(chunk[at:])))
			end := at + 4 + max(size, 0)
			if c.form != verbatim {
				if run < at {
					hash = mix(hash, xxh3.Hash(chunk[run:at]))
				}
				switch run = end; {
				case c.form == ignored:
				case size < 0:
					hash = mix(hash, null)
				case c.array:
					hash = s.mixArray(hash, c.form, chunk[at+4:end])
				default:
					hash = s.mixValue(hash, c.form, chunk[at+4:end])
				}
			}
			at = end
		}
		add(block, mix(hash, xxh3.Hash(chunk[run:at])))
	}
}

// mixArray and mixValue take any bytes, since somebody may have given a column another type.
func (s *Summer) mixArray(hash uint64, f form, array []byte) uint64 {
	const header = 20 // That of one dimension.
	if len(array) < header || bigEndian.Uint32(array) != 1 {
		return mix(hash, xxh3.Hash(array))
	}
	hash, array = mix(hash, xxh3.Hash(array[:header])), array[header:]
	for len(array) >= 4 {
		size := int(int32(bigEndian.Uint32(array)))
		end := min(4+max(size, 0), len(array))
		hash, array = s.mixValue(hash, f, array[4:end]), array[end:]
	}
	return hash
}

func (s *Summer) mixValue(hash uint64, f form, value []byte) uint64 {
	switch {
	case f == numeric && len(value) >= 8:
		return mixNumeric(hash, value)
	case f == double && len(value) == 8:
		return mixFloat(hash, math.Float64frombits(bigEndian.Uint64(value)))
	case f == jsonb && len(value) > 1:
		document, _ := s.hashJSON(value[1:]) // After its version.
		return mix(hash, document)
	}
	return mix(hash, xxh3.Hash(value))
}

// mixNumeric leaves out the zeros at either end, and the scale, none of which change the number.
func mixNumeric(hash uint64, value []byte) uint64 {
	weight, sign, digits := bigEndian.Uint16(value[2:]), bigEndian.Uint16(value[4:]), value[8:]
	for len(digits) >= 2 && bigEndian.Uint16(digits) == 0 {
		digits, weight = digits[2:], weight-1
	}
	for len(digits) >= 2 && bigEndian.Uint16(digits[len(digits)-2:]) == 0 {
		digits = digits[:len(digits)-2]
	}
	if len(digits) == 0 {
		weight = 0
	}
	return mix(mix(hash, uint64(weight)<<16|uint64(sign)), xxh3.Hash(digits))
}
