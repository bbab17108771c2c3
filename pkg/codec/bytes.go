package codec

import (
	"encoding/base64"
	"encoding/hex"
	"math/big"

	"github.com/weir-data/weir/pkg/schema"
)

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
