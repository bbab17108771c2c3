package extract

import (
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/pkg/descriptor"
)

const instructions = `// As it stands, this gives the tables that the package gives. To shape them, uncomment the
// options' import and the options that you want, and give the file to --proto-file-override.
//
// - Once one message has a table name, only messages with a name or a key become tables.
// - For a field, delete the "; //" before its options, and the options that you do not want.
// - convertTo takes int128, uint128, int256 or uint256, or decimal128 or decimal256 with a scale.
// - Leave the messages' names and the fields' numbers and types as they are.
`

// tableHints lists the table options, each a statement that can be uncommented alone.
func tableHints(message protoreflect.MessageDescriptor) []string {
	return []string{
		fmt.Sprintf("name = %q", message.Name()),
		`child_of = "PARENT_TABLE on PARENT_COLUMN"`,
		`primary_key_column = "COLUMN"`,
		`composite_primary_key = {columns: ["COLUMN", "COLUMN"]}`,
		`clickhouse_table_options.order_by_fields = {name: "COLUMN", descending: false}`,
		`clickhouse_table_options.partition_fields = {name: "_block_timestamp_", function: toYYYYMM}`,
		`clickhouse_table_options.index_fields = {name: "INDEX", field_name: "COLUMN", type: bloom_filter, granularity: 4}`,
	}
}

// columnHint lists the options that a field of this type can take.
func columnHint(field protoreflect.FieldDescriptor) string {
	hint := fmt.Sprintf("name: %q", field.Name())
	switch {
	case field.IsMap():
		return ""
	case descriptor.HoldsMessages(field):
		return hint + ", inline: true"
	case !field.IsList():
		hint += `, primary_key: true, unique: true, foreign_key: "TABLE on COLUMN"`
	}
	if field.Kind() == protoreflect.StringKind {
		hint += ", convertTo: {uint256: {}}"
	}
	return hint
}

// The text encoder varies the spaces after a name on purpose.
var lineStart = regexp.MustCompile(`(?m)^ *(\w+:|\}) *`)

// literal writes an option's value on one line.
func literal(option proto.Message) string {
	text, _ := prototext.MarshalOptions{Multiline: true}.Marshal(option) // It fails only on text that decoding refuses.
	var parts []string
	for line := range strings.Lines(lineStart.ReplaceAllString(string(text), "$1 ")) {
		parts = append(parts, strings.TrimSpace(line))
	}
	return "{ " + strings.Join(append(parts, "}"), " ")
}
