// Package rowbinary turns the text that a module has for a column into ClickHouse's RowBinary format.
//
// It is strict where the server is not. That reads junk as 0, wraps a number that is too large, and moves a time into its range.
package rowbinary

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Encoder appends a value. With an error, what it returns means nothing.
type Encoder func(out, text []byte) ([]byte, error)

// For returns the encoder of a type as the server spells it. That of a type which takes no text refuses every value.
func For(kind string) Encoder {
	name, arguments, _ := strings.Cut(strings.TrimSuffix(kind, ")"), "(")
	first, rest, _ := strings.Cut(arguments, ", ")
	n, _ := strconv.Atoi(first)
	if match := integerName.FindStringSubmatch(name); match != nil {
		bits, _ := strconv.Atoi(match[2])
		return integer(bits/8, match[1] == "")
	}
	switch name {
	case "LowCardinality":
		return For(arguments)
	case "SimpleAggregateFunction":
		return For(rest)
	case "Nullable":
		present := For(arguments)
		return func(out, text []byte) ([]byte, error) { return present(append(out, 0), text) }
	case "Array":
		return array(arguments)
	case "String":
		return appendString
	case "FixedString":
		return fixedString(n)
	case "Enum8":
		return enum(arguments, 1)
	case "Enum16":
		return enum(arguments, 2)
	case "Bool":
		return appendBool
	case "Float32":
		return appendFloat32
	case "Float64":
		return appendFloat64
	case "Decimal":
		scale, _ := strconv.Atoi(rest)
		return decimal(n, scale)
	case "Date", "Date32", "DateTime", "DateTime64":
		return moment(name, n)
	case "UUID":
		return appendUUID
	case "IPv4", "IPv6":
		return address(name == "IPv4")
	}
	return func([]byte, []byte) ([]byte, error) {
		return nil, errors.New("there is no text for this type: make the column a String, and compute another from it with MATERIALIZED")
	}
}

// In RowBinaryWithDefaults, one of these begins each value.
const (
	Given     = 0
	byDefault = 1
)

// Blank is a value of RowBinaryWithDefaults that is left out. If its column has no default, the
// server stores zeros, where any other insert gets an enum's first name and a Date32's first day.
func Blank(kind string, hasDefault bool) []byte {
	var first string
	switch {
	case kind == "Date32" && !hasDefault:
		first = "1900-01-01"
	case isEnum.MatchString(kind) && !hasDefault:
		first = enumEscapes.Replace(enumEntry.FindStringSubmatch(kind)[1])
	default:
		return []byte{byDefault}
	}
	value, _ := For(kind)([]byte{Given}, []byte(first)) // The type takes it.
	return value
}

var isEnum = regexp.MustCompile(`(?s)^(SimpleAggregateFunction\(\w+, )?Enum\d+\('.*' = -?\d+\)`)

var integerName = regexp.MustCompile(`^(U?)Int(\d+)$`)

func appendString(out, text []byte) ([]byte, error) {
	return append(binary.AppendUvarint(out, uint64(len(text))), text...), nil
}

func fixedString(size int) Encoder {
	return func(out, text []byte) ([]byte, error) {
		if len(text) > size {
			return nil, fmt.Errorf("it has %d bytes", len(text))
		}
		return append(append(out, text...), make([]byte, size-len(text))...), nil
	}
}

func appendBool(out, text []byte) ([]byte, error) {
	switch yes, err := strconv.ParseBool(string(text)); {
	case err != nil:
		return nil, errors.New("it is neither true nor false")
	case yes:
		return append(out, 1), nil
	}
	return append(out, 0), nil
}

var (
	enumEntry   = regexp.MustCompile(`(?s)'((?:[^'\\]|\\.)*)' = (-?\d+)`)
	enumEscapes = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `\n`, "\n", `\t`, "\t", `\r`, "\r", `\0`, "\x00", `\b`, "\b", `\f`, "\f")
)

func enum(entries string, size int) Encoder {
	values := map[string]uint64{}
	for _, entry := range enumEntry.FindAllStringSubmatch(entries, -1) {
		n, _ := strconv.Atoi(entry[2])
		values[enumEscapes.Replace(entry[1])] = uint64(n)
	}
	return func(out, text []byte) ([]byte, error) {
		n, known := values[string(text)]
		if !known {
			return nil, errors.New("it is none of the names: add it to the type")
		}
		return appendWord(out, n, size), nil
	}
}

// appendWord appends the low bytes of n.
func appendWord(out []byte, n uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(out, n)[:len(out)+size]
}

// array takes JSON, whose elements may be bare or in quotes.
func array(of string) Encoder {
	element := For(of)
	nullable := strings.HasPrefix(strings.TrimPrefix(of, "LowCardinality("), "Nullable(")
	return func(out, text []byte) (_ []byte, err error) {
		var elements []json.RawMessage
		if json.Unmarshal(text, &elements) != nil || elements == nil {
			return nil, errors.New("it is no JSON array")
		}
		out = binary.AppendUvarint(out, uint64(len(elements)))
		for i, raw := range elements {
			var quoted string
			switch {
			case string(raw) == "null" && nullable:
				out = append(out, 1)
			case string(raw) == "null":
				err = errors.New("it is null")
			case json.Unmarshal(raw, &quoted) == nil:
				out, err = element(out, []byte(quoted))
			default:
				out, err = element(out, raw)
			}
			if err != nil {
				return nil, fmt.Errorf("element %d: %w", i+1, err)
			}
		}
		return out, nil
	}
}

func appendUUID(out, text []byte) ([]byte, error) {
	id, err := hex.DecodeString(strings.ReplaceAll(string(text), "-", ""))
	if err != nil || len(id) != 16 {
		return nil, errors.New("it is no UUID")
	}
	slices.Reverse(id[:8])
	slices.Reverse(id[8:])
	return append(out, id...), nil
}

func address(v4 bool) Encoder {
	return func(out, text []byte) ([]byte, error) {
		ip, err := netip.ParseAddr(string(text))
		if err != nil || v4 && !ip.Is4() {
			return nil, errors.New("it is no such address")
		}
		wide := ip.As16()
		if v4 {
			return append(out, wide[15], wide[14], wide[13], wide[12]), nil
		}
		return append(out, wide[:]...), nil
	}
}
