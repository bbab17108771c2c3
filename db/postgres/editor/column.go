package editor

import (
	"bytes"
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/shopspring/decimal"
)

// column is one of a table's columns. The server parses its values, so Weir need not know its type.
// What Weir does know of the common ones lets edits go together and fold.
type column struct {
	Name   string
	Number int16
	// Type is as declared. Base has no domain and no size, so that a cast to it never cuts a value short.
	Type, Base string
	// Builtin is the base's name in pg_catalog, and Labels its values if it is an enum.
	Builtin  string
	Labels   []string
	Modifier int
	// Loose says that its collation takes different texts for equal.
	NotNull, Generated, Domain, Loose, InKey bool

	index int
	class class
	// bits is an integer's or a float's width. whole and fraction are how many digits a numeric has room for.
	bits, whole, fraction int
	// half is half of the least magnitude that a number column does not hold, or nil if it has no bound.
	half []byte
}

type class int

const (
	// These take a text as it is.
	textClass class = iota
	boolClass
	verbatimClass
	bytesClass
	// These take digits for seconds since 1970.
	timestampClass
	dateClass
	// From here on, NULL is NULL, and a text may be in single quotes.
	otherClass
	integerClass
	numericClass
	floatClass
	uuidClass
)

var classes = map[string]class{
	"text": textClass, "varchar": textClass, "bool": boolClass, "bytea": bytesClass,
	"bit": verbatimClass, "varbit": verbatimClass, "time": verbatimClass, "timetz": verbatimClass,
	"timestamp": timestampClass, "timestamptz": timestampClass, "date": dateClass,
	"int2": integerClass, "int4": integerClass, "int8": integerClass, "numeric": numericClass,
	"float4": floatClass, "float8": floatClass, "uuid": uuidClass,
}

const (
	// modifierOffset is added to the size in every type modifier.
	modifierOffset = 4
	// maxDigits is the most that a numeric can be declared with.
	maxDigits = 1000
)

func (c *column) prepare(index int) {
	var known bool
	c.index = index
	if c.class, known = classes[c.Builtin]; !known {
		c.class = otherClass
	}
	switch size := c.Modifier - modifierOffset; {
	case c.class == integerClass:
		c.bits = 8 * int(c.Builtin[len("int")]-'0')
		c.half = strconv.AppendInt(nil, 1<<(c.bits-2), 10)
	case c.class == floatClass:
		c.bits = 8 * int(c.Builtin[len("float")]-'0')
	case c.class == numericClass && size < 0:
		c.whole, c.fraction = maxDigits, maxDigits
	case c.class == numericClass:
		// A negative scale reads as a huge one, and leaves room for no digit.
		c.fraction = size & 0xffff
		c.whole = size>>16 - c.fraction
		c.half = []byte(decimal.New(5, int32(max(c.whole, 0)-1)).String())
	}
}

var (
	numberLiteral = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$`)
	plainUUID     = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	plainBytes    = regexp.MustCompile(`^\\x([0-9a-f][0-9a-f])*$`)
)

// converter turns a module's texts into what the server reads. Its results last until reset.
type converter struct {
	scratch []byte
	// A block's rows share its time.
	seconds, formatted []byte
}

func (v *converter) reset() { v.scratch = v.scratch[:0] }

// keep returns what an append has added to the scratch.
func (v *converter) keep(grown []byte) []byte {
	added := grown[len(v.scratch):]
	v.scratch = grown
	return added
}

// convert returns nil for NULL. Modules write their texts for a sink that pastes most of them into its
// statements, so a constant means here what it would there. Anything else is left for the server to refuse.
func (v *converter) convert(class class, text []byte) []byte {
	switch class {
	case textClass, boolClass, verbatimClass:
		return text
	case bytesClass:
		if bytes.IndexByte(text, '\\') >= 0 {
			return text
		}
		return v.keep(hex.AppendEncode(append(v.scratch, `\x`...), text))
	case timestampClass, dateClass:
		return v.convertTime(class, text)
	default:
	}
	constant := bytes.TrimSpace(text)
	switch {
	case len(constant) == len("NULL") && bytes.EqualFold(constant, []byte("NULL")):
		return nil
	case len(constant) >= 2 && constant[0] == '\'' && constant[len(constant)-1] == '\'':
		inside := constant[1 : len(constant)-1]
		if pairs := bytes.Count(inside, []byte("''")); 2*pairs == bytes.Count(inside, []byte("'")) {
			return append([]byte{}, bytes.ReplaceAll(inside, []byte("''"), []byte("'"))...)
		}
	case class == integerClass && !allDigits(bytes.TrimPrefix(constant, []byte("-"))) && numberLiteral.Match(constant):
		if number, err := decimal.NewFromString(string(constant)); err == nil {
			return []byte(number.Round(0).String())
		}
	case class == floatClass && bytes.HasPrefix(constant, []byte("-0")) && len(bytes.Trim(constant[1:], "0.")) == 0:
		return constant[1:] // A constant has no negative zero.
	}
	return text
}

func (v *converter) convertTime(class class, text []byte) []byte {
	if !allDigits(text) {
		return text
	}
	if !bytes.Equal(text, v.seconds) {
		seconds, err := strconv.ParseInt(string(text), 10, 56)
		if err != nil {
			return text
		}
		v.seconds, v.formatted = append(v.seconds[:0], text...), time.Unix(seconds, 0).UTC().AppendFormat(v.formatted[:0], time.RFC3339)
	}
	formatted := v.formatted
	if class == dateClass {
		formatted, _, _ = bytes.Cut(formatted, []byte("T"))
	}
	return v.keep(append(v.scratch, formatted...))
}

func allDigits(text []byte) bool {
	for _, c := range text {
		if c < '0' || c > '9' {
			return false
		}
	}
	return len(text) > 0
}

// takes reports whether the column is sure to store a converted value, unrounded. False may only mean that Weir cannot tell.
func (c *column) takes(value []byte) bool {
	return !c.Domain && (value == nil && !c.NotNull || value != nil && c.isPlain(value))
}

// identifies reports whether no other value for which it is true is equal to this one.
func (c *column) identifies(value []byte) bool {
	// The size of a domain's base is not known here.
	sized := c.Builtin == "varchar" || c.class == numericClass
	return value != nil && !c.Loose && (!c.Domain || !sized) && c.isPlain(value) && (c.class != numericClass || bytes.IndexByte(value, '.') < 0)
}

// isPlain reports whether a value fits the column's base type, in the one spelling that Weir knows.
func (c *column) isPlain(value []byte) bool {
	switch c.class {
	case textClass:
		return c.Modifier < 0 || len(value) <= c.Modifier-modifierOffset
	case boolClass:
		return string(value) == "true" || string(value) == "false"
	case bytesClass:
		return plainBytes.Match(value)
	case timestampClass, dateClass:
		_, ok := parseTime(value, c.class)
		return ok
	case integerClass:
		_, err := strconv.ParseInt(string(value), 10, c.bits)
		return err == nil && isNumber(value, maxDigits, 0)
	case numericClass:
		return isNumber(value, c.whole, c.fraction)
	case uuidClass:
		return plainUUID.Match(value)
	default:
		return slices.ContainsFunc(c.Labels, func(label string) bool { return label == string(value) })
	}
}

// parseTime takes a date, or a whole second in UTC.
func parseTime(value []byte, class class) (_ time.Time, ok bool) {
	layout, size := time.RFC3339, len("2006-01-02T15:04:05Z")
	if class == dateClass {
		layout, size = time.DateOnly, len(time.DateOnly)
	}
	parsed, err := time.Parse(layout, string(value))
	return parsed, err == nil && len(value) == size && parsed.Year() > 0
}

// isNumber reports whether a value is a decimal with no needless sign or leading zero, and at most so many digits.
func isNumber(value []byte, maxWhole, maxFraction int) bool {
	whole, fraction, hasPoint := bytes.Cut(bytes.TrimPrefix(value, []byte("-")), []byte("."))
	return allDigits(whole) && len(whole) <= maxWhole && (whole[0] != '0' || len(whole) == 1) && string(value) != "-0" &&
		(!hasPoint || allDigits(fraction) && len(fraction) <= maxFraction)
}
