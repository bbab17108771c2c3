package codec

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math/big"
	"unicode/utf8"

	"github.com/weir-data/weir/pkg/schema"
)

const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// cleanText drops each NUL and turns each byte that is not UTF-8 into U+FFFD. PostgreSQL takes neither, anyone can
// put them in a token's name, and every database must get the same rows. Changed text is built in scratch.
func cleanText(text []byte, scratch *[]byte) []byte {
	if plainASCII(text) || utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 {
		return text
	}
	clean := (*scratch)[:0]
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r != 0 {
			clean = utf8.AppendRune(clean, r)
		}
		text = text[size:]
	}
	*scratch = clean
	return clean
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

func appendBytes(out, data []byte, encoding schema.BytesEncoding) []byte {
	switch encoding {
	case schema.Hex:
		return hex.AppendEncode(out, data)
	case schema.PrefixedHex:
		return hex.AppendEncode(append(out, "0x"...), data)
	case schema.Base64:
		return base64.StdEncoding.AppendEncode(out, data)
	case schema.Base58:
		return appendBase58(out, data)
	default:
		return append(out, data...)
	}
}

// base58Digits maps math/big's digits to Bitcoin's.
var base58Digits = func() (digits [256]byte) {
	const bitcoin = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
	for i := range len(bitcoin) {
		digits[big.NewInt(int64(i)).Text(58)[0]] = bitcoin[i]
	}
	return digits
}()

// appendBase58 goes through math/big, since the usual loop is quadratic and a Solana account holds up to 10 MB.
func appendBase58(out, data []byte) []byte {
	for ; len(data) > 0 && data[0] == 0; data = data[1:] {
		out = append(out, '1')
	}
	if len(data) == 0 {
		return out
	}
	start := len(out)
	out = new(big.Int).SetBytes(data).Append(out, 58)
	for i := start; i < len(out); i++ {
		out[i] = base58Digits[out[i]]
	}
	return out
}
