package loader

import (
	"fmt"
	"slices"
)

// WriteMode is how rows are sent to the database. Every mode stores the same rows.
type WriteMode string

// The write modes, by the names that `substreams sink` gives them.
const (
	WriteAuto        WriteMode = "auto"
	WriteCopy        WriteMode = "copy"
	WriteBatchInsert WriteMode = "batch-insert"
	WriteRowInsert   WriteMode = "row-insert"
)

// ParseWriteMode returns the mode called name.
func ParseWriteMode(name string) (WriteMode, error) {
	modes := []WriteMode{WriteAuto, WriteCopy, WriteBatchInsert, WriteRowInsert}
	if !slices.Contains(modes, WriteMode(name)) {
		return "", fmt.Errorf("unknown write mode %q: use one of %v", name, modes)
	}
	return WriteMode(name), nil
}

// DatabaseOptions is what each database's package takes to connect.
type DatabaseOptions struct {
	// Connections is the most that may be open at once, and at least MinConnections.
	Connections int
	WriteMode   WriteMode
	// Writes refuses a server that is read-only.
	Writes bool
}
