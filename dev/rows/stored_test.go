package rows

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// stored reads a table back into the form of the expected rows.
type stored struct {
	t *testing.T
	// hexText is set when bytes were loaded as 0x hex.
	hexText bool
	// decodeBytes reads raw bytes where they now are: a column of either database, or a JSON document.
	decodeBytes func(string) ([]byte, error)
}

func (s stored) rows(db target, table string, columns map[string]protoreflect.FieldDescriptor) (rows []row) {
	var raws []map[string]any
	read := stored.fromJSON
	if db.clickHouse() {
		s.decodeBytes = func(text string) ([]byte, error) { return []byte(text), nil }
		read, raws = stored.fromColumns, s.selectClickHouse(db.dsn, table)
	} else {
		s.decodeBytes = func(text string) ([]byte, error) { return hex.DecodeString(strings.TrimPrefix(text, `\x`)) }
		for _, line := range db.query(s.t, "SELECT to_json(t) FROM "+table+" t") {
			raws = append(raws, s.parseJSON(line[0]).(map[string]any))
		}
	}
	for _, raw := range raws {
		r := row{}
		for name, v := range raw {
			if base, _, _ := strings.Cut(name, "."); columns[base] != nil {
				r[base] = read(s, columns[base], raw, base)
			} else if r[name] = v; v != nil {
				r[name] = fmt.Sprint(v)
			}
		}
		rows = append(rows, r)
	}
	return rows
}

func (s stored) selectClickHouse(dsn, table string) (raws []map[string]any) {
	options, err := clickhouse.ParseDSN(dsn)
	require.NoError(s.t, err)
	conn, err := clickhouse.Open(options)
	require.NoError(s.t, err)
	defer func() { _ = conn.Close() }()
	result, err := conn.Query(s.t.Context(), "SELECT * FROM "+table)
	require.NoError(s.t, err)
	for result.Next() {
		var targets []any
		for _, column := range result.ColumnTypes() {
			targets = append(targets, reflect.New(column.ScanType()).Interface())
		}
		require.NoError(s.t, result.Scan(targets...))
		raw := map[string]any{}
		for i, name := range result.Columns() {
			raw[name] = plain(reflect.ValueOf(targets[i]))
		}
		raws = append(raws, raw)
	}
	require.NoError(s.t, result.Err())
	return raws
}

// plain turns the driver's value into nil, a string or a []any.
func plain(v reflect.Value) any {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return nil
	}
	switch x := v.Interface().(type) {
	case *time.Time:
		// The driver reads through 64-bit nanoseconds, which wrap in 2262. The server holds nothing before 1900.
		if x.Year() < 1899 {
			*x = x.Add(math.MaxInt64).Add(math.MaxInt64).Add(2)
		}
		return x.UTC().Format(time.RFC3339Nano)
	case fmt.Stringer:
		return x.String()
	}
	switch v.Kind() {
	case reflect.Pointer:
		return plain(v.Elem())
	case reflect.Slice:
		elements := []any{}
		for i := range v.Len() {
			elements = append(elements, plain(v.Index(i).Addr()))
		}
		return elements
	default:
		return fmt.Sprint(v.Interface())
	}
}

func (s stored) parseJSON(text string) (v any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	require.NoError(s.t, decoder.Decode(&v), text)
	return v
}

// fromColumns puts a Nested's arrays back together.
func (s stored) fromColumns(field protoreflect.FieldDescriptor, raw map[string]any, name string) any {
	if !isStruct(field) {
		return s.fromJSON(field, raw, name)
	}
	members, elements := field.Message().Fields(), []any{}
	for i := range raw[name+"."+string(members.Get(0).Name())].([]any) {
		element := map[string]any{}
		for j := range members.Len() {
			member := members.Get(j)
			v := raw[name+"."+string(member.Name())].([]any)[i]
			if isStruct(member) && v != nil {
				v = s.parseJSON(v.(string))
			}
			element[string(member.Name())] = s.fromJSON(member, map[string]any{"": v}, "")
		}
		elements = append(elements, element)
	}
	switch {
	case field.IsMap():
		entries := map[string]any{}
		for _, element := range elements {
			entries[element.(map[string]any)["key"].(string)] = element.(map[string]any)["value"]
		}
		require.Len(s.t, entries, len(elements), "a key is repeated")
		return entries
	case field.IsList():
		return elements
	case len(elements) == 0:
		return nil
	default:
		require.Len(s.t, elements, 1)
		return elements[0]
	}
}

func (s stored) fromJSON(field protoreflect.FieldDescriptor, object map[string]any, key string) any {
	if isStruct(field) {
		s.decodeBytes = base64.StdEncoding.DecodeString
	}
	switch v := object[key]; {
	case v == nil:
		return nil
	case field.IsMap():
		entries := map[string]any{}
		for key, value := range v.(map[string]any) {
			entries[key] = s.single(field.MapValue(), value)
		}
		return entries
	case field.IsList():
		elements := []any{}
		for _, element := range v.([]any) {
			elements = append(elements, s.single(field, element))
		}
		return elements
	default:
		return s.single(field, v)
	}
}

func (s stored) single(field protoreflect.FieldDescriptor, v any) any {
	if isStruct(field) {
		members := map[string]any{}
		for i := range field.Message().Fields().Len() {
			member := field.Message().Fields().Get(i)
			members[string(member.Name())] = s.fromJSON(member, v.(map[string]any), member.JSONName())
		}
		return members
	}
	text, err := s.scalar(field, fmt.Sprint(v))
	require.NoError(s.t, err, field.FullName())
	return text
}

func (s stored) scalar(field protoreflect.FieldDescriptor, text string) (string, error) {
	switch field.Kind() {
	case protoreflect.MessageKind:
		at, err := time.Parse("2006-01-02T15:04:05", strings.TrimSuffix(text, "Z"))
		return fmt.Sprint(at.UnixMicro()), err
	case protoreflect.BytesKind:
		if s.hexText {
			require.Regexp(s.t, "^0x", text)
			return text[2:], nil
		}
		data, err := s.decodeBytes(text)
		return hex.EncodeToString(data), err
	case protoreflect.FloatKind:
		x, err := strconv.ParseFloat(text, 32)
		return fmt.Sprint(float32(x) + 0), err
	case protoreflect.DoubleKind:
		x, err := strconv.ParseFloat(text, 64)
		return fmt.Sprint(x + 0), err
	case protoreflect.EnumKind:
		if named := field.Enum().Values().ByName(protoreflect.Name(text)); named != nil {
			return fmt.Sprint(named.Number()), nil
		}
	default:
		if conversionOf(field) != "" {
			return exactNumber(text, 100), nil
		}
	}
	return text, nil
}
