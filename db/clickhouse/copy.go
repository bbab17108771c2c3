package clickhouse

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/weir-data/weir/pkg/schema"
)

// A dataset of edits has its chunks in PostgreSQL's binary COPY format, whatever its database.

// copyRows stands for the type of a whole such row.
const copyRows = "COPY"

// copyEpoch is where its times begin, in Unix microseconds.
const copyEpoch = 946_684_800_000_000

var errNotCopyRows = errors.New("it does not hold the rows that it says")

// cutCopyRow appends the fields of data's first row to fields.
func cutCopyRow(fields [][]byte, data []byte) (_ [][]byte, rest []byte, ok bool) {
	if len(data) < 2 {
		return nil, nil, false
	}
	count, rest := binary.BigEndian.Uint16(data), data[2:]
	for range count {
		if len(rest) < 4 || uint64(binary.BigEndian.Uint32(rest)) > uint64(len(rest)-4) {
			return nil, nil, false
		}
		end := 4 + int(binary.BigEndian.Uint32(rest))
		fields, rest = append(fields, rest[4:end]), rest[end:]
	}
	return fields, rest, true
}

func skipCopyRows(data []byte, n int) (rest []byte, ok bool) {
	var fields [][]byte
	for ok = true; ok && n > 0; n-- {
		fields, data, ok = cutCopyRow(fields[:0], data)
	}
	return data, ok
}

func countCopyRows(data []byte) (n int) {
	var fields [][]byte
	for ; len(data) > 0; n++ {
		fields, data, _ = cutCopyRow(fields[:0], data)
	}
	return n
}

// blocksFromCopy turns rows of _blocks_ into its columns. Those end with a version, which is the block, and a flag.
func blocksFromCopy(stored []schema.SQLColumn, rows int, data []byte) ([][]byte, error) {
	columns := make([][]byte, len(stored)-1)
	version, deleted := len(columns)-2, len(columns)-1
	var fields [][]byte
	for range rows {
		var ok bool
		if fields, data, ok = cutCopyRow(fields[:0], data); !ok || len(fields) != version {
			return nil, errNotCopyRows
		}
		for i, field := range fields {
			if stored[i].Type == "String" {
				columns[i] = append(binary.AppendUvarint(columns[i], uint64(len(field))), field...)
				continue
			}
			if len(field) != 8 {
				return nil, errNotCopyRows
			}
			n := binary.BigEndian.Uint64(field)
			if stored[i].Name == "timestamp" {
				n += copyEpoch
			}
			columns[i] = binary.LittleEndian.AppendUint64(columns[i], n)
		}
	}
	if len(data) > 0 {
		return nil, errNotCopyRows
	}
	columns[version], columns[deleted] = slices.Clone(columns[0]), make([]byte, rows)
	return columns, nil
}
