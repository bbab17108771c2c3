package changes

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/weir-data/weir/pkg/descriptor"
	"github.com/weir-data/weir/pkg/wire"
)

// append writes a column's text as its field. An empty text leaves any field but a string or bytes unset.
func (c *column) append(row, text []byte) ([]byte, error) {
	switch {
	case len(text) == 0 && !c.text:
		return row, nil
	case descriptor.HoldsMessages(c):
		return c.appendJSON(row, text)
	case !c.IsList():
		return c.appendScalar(row, text)
	}
	elements, err := splitList(text)
	for i := 0; err == nil && i < len(elements); i++ {
		row, err = c.appendScalar(row, elements[i])
	}
	return row, err
}

// appendJSON lets the protobuf library read a struct, a list of them or a map, as the only field of a row.
func (c *column) appendJSON(row, text []byte) ([]byte, error) {
	if !json.Valid(text) {
		return nil, errors.New("it is not JSON")
	}
	message := dynamicpb.NewMessage(c.ContainingMessage())
	if err := (protojson.UnmarshalOptions{AllowPartial: true}).Unmarshal(fmt.Appendf(nil, `{%q:%s}`, c.TextName(), hideBadText(text)), message); err != nil {
		return nil, err
	}
	encoded, err := proto.MarshalOptions{AllowPartial: true}.Marshal(message)
	if err != nil {
		return nil, err
	}
	return appendRevealed(row, encoded, c.ContainingMessage())
}

// splitList reads a JSON array, or the lists without quotes that the Rust crate writes: [a,b] and '{a,b}'.
func splitList(text []byte) ([][]byte, error) {
	var raw []json.RawMessage
	if json.Unmarshal(text, &raw) == nil {
		elements := make([][]byte, len(raw))
		for i, element := range raw {
			var unquoted string
			if elements[i] = element; element[0] == '"' && json.Unmarshal(hideBadText(element), &unquoted) == nil {
				elements[i] = revealBadText([]byte(unquoted))
			} else if bytes.ContainsAny(element[:1], "n[{") {
				return nil, errors.New("a list's elements cannot be null, lists or objects")
			}
		}
		return elements, nil
	}
	text = bytes.Trim(text, "'")
	if len(text) >= 2 {
		ends, inside := string([]byte{text[0], text[len(text)-1]}), text[1:len(text)-1]
		if (ends == "[]" || ends == "{}") && !bytes.ContainsAny(inside, `"'\`) {
			if len(inside) == 0 {
				return nil, nil
			}
			return bytes.Split(inside, []byte(",")), nil
		}
	}
	return nil, errors.New("write a list as a JSON array")
}

func (c *column) appendScalar(row, text []byte) ([]byte, error) {
	switch c.Kind() {
	case protoreflect.StringKind:
		return wire.AppendBytes(row, c.Number(), text), nil
	case protoreflect.BytesKind:
		data, err := hex.AppendDecode(nil, bytes.TrimPrefix(bytes.TrimPrefix(text, []byte("0x")), []byte(`\x`)))
		return wire.AppendBytes(row, c.Number(), data), err
	case protoreflect.MessageKind:
		return c.appendTimestamp(row, string(text))
	default:
		return c.appendNumber(row, string(text))
	}
}

func (c *column) appendNumber(row []byte, text string) ([]byte, error) {
	bits, err := c.parseNumber(text)
	if invalid, ok := errors.AsType[*strconv.NumError](err); ok {
		err = fmt.Errorf("%w for %s", invalid.Err, c.Kind())
	}
	switch c.Kind() {
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.AppendFixed32(protowire.AppendTag(row, c.Number(), protowire.Fixed32Type), uint32(bits)), err
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.AppendFixed64(protowire.AppendTag(row, c.Number(), protowire.Fixed64Type), bits), err
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		bits = protowire.EncodeZigZag(int64(bits))
	default:
	}
	return wire.AppendVarint(row, c.Number(), bits), err
}

func (c *column) parseNumber(text string) (uint64, error) {
	size := 32
	switch c.Kind() {
	case protoreflect.BoolKind:
		v, err := strconv.ParseBool(text)
		return protowire.EncodeBool(v), err
	case protoreflect.FloatKind:
		v, err := strconv.ParseFloat(text, 32)
		return uint64(math.Float32bits(float32(v))), err
	case protoreflect.DoubleKind:
		v, err := strconv.ParseFloat(text, 64)
		return math.Float64bits(v), err
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return strconv.ParseUint(text, 10, 32)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return strconv.ParseUint(text, 10, 64)
	case protoreflect.EnumKind:
		if named := c.Enum().Values().ByName(protoreflect.Name(text)); named != nil {
			return uint64(named.Number()), nil
		}
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		size = 64
	default:
	}
	v, err := strconv.ParseInt(text, 10, size)
	return uint64(v), err
}

func (c *column) appendTimestamp(row []byte, text string) ([]byte, error) {
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil {
		return wire.AppendTimestamp(row, c.Number(), seconds, 0), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime} {
		if t, err := time.Parse(layout, text); err == nil {
			return wire.AppendTimestamp(row, c.Number(), t.Unix(), t.Nanosecond()), nil
		}
	}
	return nil, errors.New("write a time in RFC 3339, or as seconds since 1970")
}
