package pools

import (
	"encoding/base64"
	"encoding/hex"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/mr-tron/base58"

	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/schema"
)

type manifestRow struct {
	eventType, hash, parent, detail string
	count                           uint64
	// indexes is in ascending order. It is empty, and unreadable set, if the bitmap does not decode to count of them.
	indexes    []uint32
	unreadable bool
}

func (row manifestRow) withBitmap(portable []byte) manifestRow {
	bitmap := roaring.New()
	if row.eventType == poolstate.ChangesetRows {
		return row
	}
	row.unreadable = bitmap.UnmarshalBinary(portable) != nil || bitmap.Validate() != nil || bitmap.GetCardinality() != row.count
	if !row.unreadable {
		row.indexes = bitmap.ToArray()
	}
	return row
}

// decode undoes --bytes-encoding. It returns nil, which is no bitmap, for text of another kind.
func decode(encoding schema.BytesEncoding, stored []byte) []byte {
	var err error
	switch text := string(stored); encoding {
	case schema.Raw:
	case schema.Base64:
		stored, err = base64.StdEncoding.DecodeString(text)
	case schema.Base58:
		stored, err = base58.Decode(text)
	default:
		stored, err = hex.DecodeString(strings.TrimPrefix(text, "0x"))
	}
	if err != nil {
		return nil
	}
	return stored
}
