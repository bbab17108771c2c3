package rowbinary

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strconv"
)

var (
	errNoInteger = errors.New("it is no whole number")
	errNoNumber  = errors.New("it is no number")
	errRange     = errors.New("it is out of range")
)

func integer(size int, signed bool) Encoder {
	return func(out, text []byte) ([]byte, error) {
		digits, negative := cutSign(text)
		if !allDigits(digits) {
			return nil, errNoInteger
		}
		return appendDigits(out, digits, negative, size, signed)
	}
}

func cutSign(text []byte) (rest []byte, negative bool) {
	if rest, negative = bytes.CutPrefix(text, []byte("-")); !negative {
		rest = bytes.TrimPrefix(text, []byte("+"))
	}
	return rest, negative
}

func allDigits(text []byte) bool {
	for _, c := range text {
		if c < '0' || c > '9' {
			return false
		}
	}
	return len(text) > 0
}

// appendDigits appends an integer of size bytes, in two's complement.
func appendDigits(out, digits []byte, negative bool, size int, signed bool) ([]byte, error) {
	var words [4]uint64
	used := words[:(size+7)/8]
	for _, digit := range digits {
		carry := uint64(digit - '0')
		for i, word := range used {
			high, low := bits.Mul64(word, 10)
			used[i], carry = bits.Add64(low, carry, 0)
			carry += high
		}
		if carry != 0 || size < 8 && used[0]>>(8*size) != 0 {
			return nil, errRange
		}
	}
	if negative = negative && words != [4]uint64{}; negative {
		var borrow uint64
		for i, word := range used {
			used[i], borrow = bits.Sub64(0, word, borrow)
		}
	}
	for _, word := range used {
		out = appendWord(out, word, min(size, 8))
	}
	if looksNegative := signed && out[len(out)-1] >= 0x80; looksNegative != negative {
		return nil, errRange
	}
	return out, nil
}

// decimal rounds nothing: a digit that the column would lose is an error.
func decimal(precision, scale int) Encoder {
	size := 4
	for _, most := range []int{9, 18, 38} {
		if precision > most {
			size *= 2
		}
	}
	return func(out, text []byte) ([]byte, error) {
		digits, negative, err := scaled(text, scale)
		if err != nil {
			return nil, err
		}
		if len(digits) > precision {
			return nil, errRange
		}
		return appendDigits(out, digits, negative, size, true)
	}
}

// scaled returns the digits of a decimal number times ten to the scale, with no leading zero.
func scaled(text []byte, scale int) (digits []byte, negative bool, err error) {
	text, negative = cutSign(text)
	exponent := int64(0)
	if e := bytes.IndexAny(text, "eE"); e >= 0 {
		if exponent, err = strconv.ParseInt(string(text[e+1:]), 10, 12); err != nil {
			return nil, false, errNoNumber
		}
		text = text[:e]
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	if digits = append(bytes.Clone(whole), fraction...); !allDigits(digits) {
		return nil, false, errNoNumber
	}
	zeros := scale + int(exponent) - len(fraction)
	kept := max(len(digits)+min(zeros, 0), 0)
	if len(bytes.TrimLeft(digits[kept:], "0")) > 0 {
		return nil, false, fmt.Errorf("it has more than %d decimals", scale)
	}
	return bytes.TrimLeft(append(digits[:kept], bytes.Repeat([]byte("0"), max(zeros, 0))...), "0"), negative, nil
}

func appendFloat32(out, text []byte) ([]byte, error) {
	f, err := parseFloat(text, 32)
	return binary.LittleEndian.AppendUint32(out, math.Float32bits(float32(f))), err
}

func appendFloat64(out, text []byte) ([]byte, error) {
	f, err := parseFloat(text, 64)
	return binary.LittleEndian.AppendUint64(out, math.Float64bits(f)), err
}

func parseFloat(text []byte, size int) (float64, error) {
	f, err := strconv.ParseFloat(string(text), size)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, errRange
	case err != nil:
		return 0, errNoNumber
	}
	return f, nil
}
