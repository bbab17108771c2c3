package codec_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/codec"
)

// everything is proto2, in which the protobuf library takes groups, defaults and text that is not UTF-8. It has no
// float, since the library changes the bits of a signalling NaN.
const everything = `syntax = "proto2";
enum Side { BUY = 3; SELL = 4; }
message Out {
  option (schema.table) = {name: "outs"};
  optional string id = 1 [(schema.field).primary_key = true];
  optional sint32 small = 2 [default = -5];
  optional Side side = 3;
  repeated Side sides = 4 [packed = true];
  repeated fixed64 words = 5;
  optional string amount = 6 [(schema.field).convertTo.decimal256.scale = 3];
  optional google.protobuf.Timestamp at = 7;
  optional Inline one = 8 [(schema.field).inline = true];
  repeated Inline many = 9 [(schema.field).inline = true];
  map<sint64, Inline> by_number = 10;
  oneof choice { bool flag = 11; bytes data = 12; Child chosen = 13; }
  repeated group Child = 14 {
    option (schema.table) = {name: "children", child_of: "outs on id"};
    optional double x = 1;
    optional string label = 2 [default = "none"];
    optional Out nested = 3;
  }
  optional uint32 far = 500000;
}
message Inline { optional uint64 n = 1; repeated string notes = 2; optional Inline deeper = 3; map<bool, bytes> flags = 4; }`

var samples = []string{
	`id: "a" small: 1 side: SELL sides: [BUY, SELL] words: [1, 2] amount: "-1.2345e2" at {seconds: 5 nanos: 6000}
	 one {n: 1 notes: ["x", ""] deeper {n: 2}} many {} many {flags {key: true value: "v"} flags {key: false}}
	 by_number {key: 2 value {n: 9}} by_number {key: -2} chosen {x: 1} Child {nested {id: "b" Child {}}} Child {x: -0} far: 9`,
	`flag: false one {notes: "\xff\0" deeper {notes: "y"}} at {nanos: 7000} by_number {key: 2} sides: BUY`,
	`data: "d" amount: ""`,
}

// FuzzEncode holds every format to the protobuf library: bytes that it accepts must give the same rows as its own
// tidy encoding of them. Any others must give rows or an error.
func FuzzEncode(f *testing.F) {
	root := prototest.Message(f, everything, "Out")
	for _, first := range samples {
		for _, second := range samples {
			f.Add(slices.Concat(prototest.Wire(f, root, first), prototest.Wire(f, root, second)))
		}
	}
	f.Add([]byte("\x08\x01\x12\x00\x20\x03\x2a\x08abcdefgh\x22\x00\xab\x06\x08\x01\xac\x06")) // wrong wire types, both packings, an unknown group
	batches := map[codec.Format]*codec.Batch{}
	for _, format := range formats {
		batches[format] = compile(f, root, format, lossy("outs.one")).NewBatch()
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		tidy, accepted := reencode(dynamicpb.NewMessage(root), wire)
		for format, b := range batches {
			b.Reset()
			err := b.Encode(block, wire)
			got := chunks(t, b)
			for _, c := range got {
				for line := range strings.Lines(c.data) {
					require.True(t, format != codec.JSON || json.Valid([]byte(line)), line)
				}
			}
			if !accepted || len(tidy) == 0 {
				continue
			}
			b.Reset()
			if tidyErr := b.Encode(block, tidy); err != nil || tidyErr != nil {
				require.Equal(t, tidyErr, err)
				require.NotContains(t, err.Error(), "is not a valid")
			}
			require.Equal(t, chunks(t, b), got)
		}
	})
}

func reencode(message proto.Message, wire []byte) (tidy []byte, accepted bool) {
	// The library panics on some map entries whose key has the wrong wire type.
	defer func() { accepted = recover() == nil && accepted }()
	if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(wire, message) != nil {
		return nil, false
	}
	tidy, err := proto.Marshal(message)
	return tidy, err == nil
}
