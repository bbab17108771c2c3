package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"unicode/utf8"
)

const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// Mended counts the bytes that one column's text has lost.
type Mended struct {
	Table, Column string
	// NULs were dropped. Replaced were not UTF-8, and each became U+FFFD.
	NULs, Replaced uint64
}

// Mended lists the columns whose text was changed in the last block encoded. It is valid until the next.
func (b *Batch) Mended() []Mended { return b.mended }

// storedText gives a string as every database stores it. PostgreSQL takes neither NUL nor bytes that are not UTF-8.
// Anyone can put a NUL in a token's name, so it is dropped. The others mostly mean that the field is no string at
// all, so they are refused unless the user has said otherwise. Changed text lies in scratch.
func (b *Batch) storedText(f *field, v value) ([]byte, error) {
	text := b.text(v)
	if plainASCII(text) {
		return text, nil
	}
	return b.mendText(f, text)
}

func (b *Batch) mendText(f *field, text []byte) ([]byte, error) {
	if isClean(text) {
		return text, nil
	}
	var nuls, replaced uint64
	b.scratch, nuls, replaced = appendClean(b.scratch[:0], text)
	p := b.place()
	if replaced > 0 && !p.lossy && !f.lossy {
		return nil, fmt.Errorf("field %s holds %s, which is not UTF-8: check that the descriptors are the module's own, "+
			"or give --lossy-text %s to store U+FFFD for each such byte", f.fullName, excerpt(text), p.path)
	}
	i := slices.IndexFunc(b.mended, func(m Mended) bool { return m.Column == p.column && m.Table == p.table })
	if i < 0 {
		i, b.mended = len(b.mended), append(b.mended, Mended{Table: p.table, Column: p.column})
	}
	b.mended[i].NULs += nuls
	b.mended[i].Replaced += replaced
	return b.scratch, nil
}

func isClean(text []byte) bool { return utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 }

// appendClean drops each NUL and turns each byte that is not UTF-8 into U+FFFD.
func appendClean(out, text []byte) (_ []byte, nuls, replaced uint64) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if text = text[size:]; r == 0 {
			nuls++
			continue
		}
		if r == utf8.RuneError && size == 1 {
			replaced++
		}
		out = utf8.AppendRune(out, r)
	}
	return out, nuls, replaced
}

// plainASCII reports whether every byte is from 1 to 127. Any other has its top bit set, or gets it from subtracting 1.
func plainASCII(text []byte) bool {
	var seen uint64
	if len(text) < 8 {
		for _, c := range text {
			seen |= uint64(c | (c - 1))
		}
		return seen&highBits == 0
	}
	last := binary.LittleEndian.Uint64(text[len(text)-8:])
	for seen = last | (last - eachByte); len(text) >= 8; text = text[8:] {
		word := binary.LittleEndian.Uint64(text)
		seen |= word | (word - eachByte)
	}
	return seen&highBits == 0
}
