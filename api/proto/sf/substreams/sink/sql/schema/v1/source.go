// Package schemav1 holds the options that shape tables, and the text of the file that declares them.
package schemav1

import _ "embed"

// Source is the text of schema.proto.
//
//go:embed schema.proto
var Source string

// Path is where a .proto file imports the options from.
const Path = "sf/substreams/sink/sql/schema/v1/schema.proto"

// Paths lists every path that published packages import the options from.
var Paths = []string{Path, "sf/substreams/sink/v1/schema.proto", "schema/schema.proto"}
