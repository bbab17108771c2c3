package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"strconv"
)

// What PostgreSQL's NUMERIC holds, which is more than any other column.
const (
	maxWholeDigits    = 131072
	maxFractionDigits = 16383
)

// digitsIn128Bits is how many digits always fit, with or without a sign. Twice as many fit in 256.
const digitsIn128Bits = 38

// decimal is digits × 10^exponent. The digits have no leading zero, so zero has none.
type decimal struct {
	digits   []byte
	exponent int
	negative bool
}

// number reads a converted string, rounded to a decimal column's scale, and refuses one outside the field's type.
// An empty string is 0.
func (b *Batch) number(f *field, v value) (decimal, error) {
	text := b.text(v)
	d, ok := parseDecimal(text, &b.scratch)
	if !ok {
		return d, fmt.Errorf("%s is not a decimal number: fix the module, or drop the field's convertTo", excerpt(text))
	}
	switch {
	case f.precision > 0:
		if d = d.round(f.Scale, &b.scratch); len(d.digits)+d.exponent > f.precision-f.Scale {
			return d, overflow(f, text)
		}
	case d.exponent != 0 || len(d.digits) > f.width/16*digitsIn128Bits || d.negative && !f.signed:
		return b.unusualInteger(f, d.trim(), text)
	}
	return d, nil
}

// unusualInteger checks a number whose length and sign do not show at a glance that its integer type holds it.
func (b *Batch) unusualInteger(f *field, d decimal, text []byte) (decimal, error) {
	switch _, fits := d.integer(0, f.width, f.signed); {
	case fits:
		return d, nil
	case len(d.digits)+d.exponent > maxWholeDigits || -d.exponent > maxFractionDigits:
		return d, overflow(f, text)
	case !b.place().unbounded:
		return d, fmt.Errorf("%w; or %s", overflow(f, text), b.unboundedHint())
	}
	return d, nil
}

func overflow(f *field, text []byte) error {
	return fmt.Errorf("%s does not fit in %s: give the field a convertTo that holds it, or none", excerpt(text), f.Type)
}

func excerpt(text []byte) string {
	const limit = 100
	if len(text) > limit {
		return fmt.Sprintf("%q... (%d bytes)", text[:limit], len(text))
	}
	return strconv.Quote(string(text))
}

// parseDecimal takes [+-]digits[.digits][e[+-]digits]. The result's digits lie in text or in scratch.
func parseDecimal(text []byte, scratch *[]byte) (d decimal, ok bool) {
	if len(text) == 0 {
		return d, true
	}
	if text[0] == '-' || text[0] == '+' {
		d.negative, text = text[0] == '-', text[1:]
	}
	if !allDigits(text) {
		if at := bytes.IndexAny(text, "eE"); at >= 0 {
			exponent, err := strconv.ParseInt(string(text[at+1:]), 10, 30)
			if err != nil {
				return d, false
			}
			d.exponent, text = int(exponent), text[:at]
		}
		whole, fraction, _ := bytes.Cut(text, []byte("."))
		*scratch = append(append((*scratch)[:0], whole...), fraction...)
		if text, d.exponent = *scratch, d.exponent-len(fraction); !allDigits(text) {
			return d, false
		}
	}
	for d.digits = text; len(d.digits) > 0 && d.digits[0] == '0'; {
		d.digits = d.digits[1:]
	}
	if len(d.digits) == 0 {
		d.negative, d.exponent = false, min(d.exponent, 0)
	}
	return d, len(text) > 0
}

func allDigits(text []byte) bool {
	// A byte above '9' overflows into the top bit when 0x46 is added, and one below '0' when '0' is subtracted.
	var seen uint64
	for ; len(text) >= 8; text = text[8:] {
		word := binary.LittleEndian.Uint64(text)
		seen |= (word + 0x46*eachByte) | (word - '0'*eachByte)
	}
	for _, c := range text {
		seen |= uint64((c + 0x46) | (c - '0'))
	}
	return seen&highBits == 0
}

// trim drops the zeros at the end of a fraction, which PostgreSQL would show and an integer type would not.
func (d decimal) trim() decimal {
	if len(d.digits) == 0 {
		return decimal{}
	}
	for d.exponent < 0 && d.digits[len(d.digits)-1] == '0' {
		d.digits, d.exponent = d.digits[:len(d.digits)-1], d.exponent+1
	}
	return d
}

// round keeps scale digits after the point. Halves go away from zero, as in PostgreSQL.
func (d decimal) round(scale int, scratch *[]byte) decimal {
	dropped := -d.exponent - scale
	if dropped <= 0 {
		return d
	}
	kept := len(d.digits) - dropped
	up := kept >= 0 && d.digits[kept] >= '5'
	d.digits, d.exponent = d.digits[:max(kept, 0)], -scale
	if up {
		// The digits may already lie in scratch, so they move before anything is written over them.
		digits := append(append((*scratch)[:0], d.digits...), '0')
		i := kept - 1
		for ; i >= 0 && digits[i] == '9'; i-- {
			digits[i] = '0'
		}
		if i >= 0 {
			digits[i]++
			digits = digits[:kept]
		} else {
			digits[0] = '1'
		}
		*scratch, d.digits = digits, digits
	}
	d.negative = d.negative && len(d.digits) > 0
	return d
}

// appendText writes the number with no exponent, and with at least scale digits after the point.
func (d decimal) appendText(out []byte, scale int) []byte {
	if d.negative {
		out = append(out, '-')
	}
	point := len(d.digits) + d.exponent
	for i := min(point-1, 0); i < point+max(scale, -d.exponent); i++ {
		if i == point {
			out = append(out, '.')
		}
		if 0 <= i && i < len(d.digits) {
			out = append(out, d.digits[i])
		} else {
			out = append(out, '0')
		}
	}
	return out
}

// wide is a 256-bit integer, least significant word first.
type wide [4]uint64

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// integer gives d × 10^scale in two's complement, and false if that is not whole or does not fit in width bytes.
// d must be trimmed, or rounded to scale.
func (d decimal) integer(scale, width int, signed bool) (w wide, ok bool) {
	digits, zeros := d.digits, d.exponent+scale
	if len(digits) == 0 {
		return w, true
	}
	const maxDigits = 78
	if zeros < 0 || len(digits)+zeros > maxDigits || d.negative && !signed {
		return w, false
	}
	var lost uint64
	head := len(digits) % 8
	w[0] = uint64(smallNumber(digits[:head]))
	for digits = digits[head:]; len(digits) > 0; digits = digits[8:] {
		lost |= w.multiplyAdd(1e8, uint64(fourDigits(digits))*1e4+uint64(fourDigits(digits[4:])))
	}
	for ; zeros > 0; zeros -= 8 {
		lost |= w.multiplyAdd(powersOfTen[min(zeros, 8)], 0)
	}
	words := width / 8
	for _, word := range w[words:] {
		lost |= word
	}
	if d.negative {
		w.negate()
	}
	return w, lost == 0 && (!signed || d.negative == (int64(w[words-1]) < 0))
}

// multiplyAdd sets w to w × factor + carry, and returns what did not fit.
func (w *wide) multiplyAdd(factor, carry uint64) uint64 {
	for i := range w {
		high, low := bits.Mul64(w[i], factor)
		w[i], carry = bits.Add64(low, carry, 0)
		carry += high
	}
	return carry
}

func (w *wide) negate() {
	var borrow uint64
	for i := range w {
		w[i], borrow = bits.Sub64(0, w[i], borrow)
	}
}

func smallNumber(digits []byte) (n uint32) {
	for _, c := range digits {
		n = n*10 + uint32(c-'0')
	}
	return n
}

// fourDigits reads the first four digits at once: pairs first, then the two pairs.
func fourDigits(digits []byte) uint32 {
	word := binary.LittleEndian.Uint32(digits) & 0x0f0f0f0f
	word = (word*10 + word>>8) & 0x00ff00ff
	return (word*100 + word>>16) & 0xffff
}
