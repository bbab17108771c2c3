package schema

import (
	"fmt"
	"strings"
)

// BytesEncoding is how bytes fields are stored. The zero value stores them as they are.
type BytesEncoding string

// The encodings. All but Raw make text columns.
const (
	Raw         BytesEncoding = ""
	Hex         BytesEncoding = "hex"
	PrefixedHex BytesEncoding = "0xhex"
	Base64      BytesEncoding = "base64"
	Base58      BytesEncoding = "base58"
)

// ParseBytesEncoding reads the value of --bytes-encoding.
func ParseBytesEncoding(name string) (BytesEncoding, error) {
	switch e := BytesEncoding(strings.ToLower(strings.TrimSpace(name))); e {
	case Raw, "raw":
		return Raw, nil
	case Hex, PrefixedHex, Base64, Base58:
		return e, nil
	default:
		return Raw, fmt.Errorf("unknown bytes encoding %q: use raw, hex, 0xhex, base64 or base58", name)
	}
}

func (e BytesEncoding) String() string {
	if e == Raw {
		return "raw"
	}
	return string(e)
}
