package protofile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/protofile"
	"github.com/weir-data/weir/pkg/schema"
)

const packaged = `
message Out { repeated Swap swaps = 1; map<string, Fee> fees = 2; Mint mint = 3; Out next = 4; }
message Swap {
  string token_in = 1; string token_out = 2; int32 tick = 3; bytes memo = 4; repeated uint64 hops = 5; Side side = 6;
  optional int64 gas = 7; oneof by { string user = 8; string bot = 9; } map<int32, bytes> notes = 10; map<bool, Side> sides = 11;
}
message Fee { int64 bps = 1; }
message Mint { int64 amount = 1; }
enum Side { BUY = 0; SELL = 1; HOLD = 2; }`

// edited compares the package with itself after replacements, given as old and new in turn.
func edited(t *testing.T, replacements ...string) protofile.Comparison {
	t.Helper()
	for i := 0; i < len(replacements); i += 2 {
		require.Contains(t, packaged, replacements[i])
	}
	return protofile.Compare(prototest.Message(t, strings.NewReplacer(replacements...).Replace(packaged), "Out"), prototest.Message(t, packaged, "Out"))
}

func TestAnOverrideThatWouldMisreadIsRefused(t *testing.T) {
	for want, replacements := range map[string][]string{
		"Swap.token_in has number 2, and in the package 1":                        {"token_in = 1", "token_in = 2", "token_out = 2", "token_out = 1"},
		"Swap.tokenIn has number 2, and in the package 1":                         {"token_in = 1", "tokenIn = 2", "token_out = 2", "tokenOut = 1"},
		"Swap.tick has number 30, and in the package 3":                           {"tick = 3", "tick = 30"},
		"Swap.tick is sint32, and the package's field 3, tick, is int32":          {"int32 tick", "sint32 tick"},
		"Swap.price is double, and the package's field 3, tick, is int32":         {"int32 tick", "double price"},
		"Swap.hops is uint64, and the package's field 5, hops, is repeated":       {"repeated uint64", "uint64"},
		"Swap.memo is repeated string, and":                                       {"bytes memo", "repeated string memo"},
		"Swap.memo is message test.Fee, and":                                      {"bytes memo", "Fee memo"},
		"Swap.side is int32, and the package's field 6, side, is enum test.Side":  {"Side side", "int32 side"},
		"Swap.side has SELL = 2, and in the package SELL = 1":                     {"SELL = 1; HOLD = 2", "SELL = 2; HOLD = 1"},
		"Swap.sides has SELL = 3, and in the package SELL = 1":                    {"SELL = 1", "SELL = 3"},
		"Swap.notes is map<sint32, bytes>, and":                                   {"map<int32", "map<sint32"},
		"Swap.notes is map<int32, int32>, and":                                    {"int32, bytes>", "int32, int32>"},
		"Swap.notes is repeated message test.Fee, and":                            {"map<int32, bytes>", "repeated Fee"},
		"Swap.gas is 0 when the module leaves it out, and in the package NULL":    {"optional int64", "int64"},
		"Swap.tick is NULL when the module leaves it out, and in the package 0":   {"int32 tick", "optional int32 tick"},
		`Swap.bot is "" when the module leaves it out, and in the package NULL`:   {"string bot = 9; }", "} string bot = 9;"},
		"Swap.gas is in a oneof with user":                                        {"optional int64 gas = 7; oneof by {", "oneof by { int64 gas = 7;"},
		"Fee.bps is uint64, and":                                                  {"int64 bps", "uint64 bps"},
		"Out.mint is message test.Fee, and the package's field 3, mint, is messa": {"Mint mint", "Fee mint"},
		"Out.mint is message google.protobuf.Timestamp, and":                      {"Mint mint", "google.protobuf.Timestamp mint"},
		"Minted.amount is string, and":                                            {"Mint ", "Minted ", "int64 amount", "string amount"},
	} {
		assert.ErrorContains(t, edited(t, replacements...).Check(nil), "field test."+want)
	}
}

func TestWhatAnOverrideMayChange(t *testing.T) {
	for name, replacements := range map[string][]string{
		"nothing":               nil,
		"a field's name":        {"token_in", "sold", "oneof by", "oneof who"},
		"a name's style":        {"token_in", "tokenIn"},
		"a type's name":         {"Fee", "Charge", "Side", "Direction"},
		"bytes for string":      {"string token_in", "bytes token_in"},
		"fields left out":       {"int32 tick = 3;", "", "string bot = 9;", "", "Mint mint = 3;", ""},
		"an enum's values":      {"HOLD = 2", "KEEP = 2; BURN = 3", "SELL = 1;", ""},
		"optional for a oneof":  {"oneof by { string user = 8; string bot = 9; }", "optional string user = 8; optional string bot = 9;"},
		"packing and optional":  {"hops = 5", "hops = 5 [packed = false]", "Mint mint", "optional Mint mint"},
		"the order of its text": {"string token_in = 1; string token_out = 2;", "string token_out = 2; string token_in = 1;"},
	} {
		assert.Equal(t, protofile.Comparison{}, edited(t, replacements...), name)
	}
	assert.Equal(t, protofile.Comparison{Added: []protoreflect.FullName{"test.Swap.app"}}, edited(t, "string bot = 9;", "string bot = 9; string app = 20;"))
	assert.Equal(t, protofile.Comparison{FromBytes: []protoreflect.FullName{"test.Swap.memo", "test.Swap.NotesEntry.value"}}, edited(t, "bytes", "string"))
}

func TestDeclaredDefaultsMustAgree(t *testing.T) {
	declare := func(fallback int) protoreflect.MessageDescriptor {
		return prototest.Message(t, fmt.Sprintf(`syntax = "proto2"; message Out { optional int32 n = 1 [default = %d]; }`, fallback), "Out")
	}
	require.NoError(t, protofile.Compare(declare(5), declare(5)).Check(nil))
	require.ErrorContains(t, protofile.Compare(declare(6), declare(5)).Check(nil), "is 6 when the module leaves it out, and in the package 5")
}

func TestOnlyTheNamedFieldIsTrusted(t *testing.T) {
	c := edited(t, "int32 tick", "int64 tick", "int64 bps", "uint64 bps")
	err := c.Check([]string{"test.Swap.tick"})
	require.ErrorContains(t, err, "test.Fee.bps")
	require.NotContains(t, err.Error(), "tick")
	require.NoError(t, c.Check([]string{"test.Swap.tick", "test.Fee.bps"}))
}

func TestAnOverrideMaySupplyATypeThatThePackageLacks(t *testing.T) {
	whole := prototest.Message(t, packaged, "Out")
	files := schema.Files(whole)
	own := files.GetFile()[len(files.GetFile())-1]
	own.GetMessageType()[0].GetField()[2].TypeName = proto.String(".elsewhere.Mint")
	own.GetMessageType()[1].GetField()[5].TypeName = proto.String(".elsewhere.Side")
	partial, err := schema.Resolve(files, "test.Out")
	require.NoError(t, err)
	assert.Equal(t, protofile.Comparison{}, protofile.Compare(whole, partial))
}
