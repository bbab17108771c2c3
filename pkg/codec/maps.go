package codec

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
)

type mapKey struct {
	// text is a string key as it is stored, and sent as it is on the wire.
	text, sent []byte
	number     uint64
	item       int
	// mended is 1 if text differs from sent.
	mended int
}

// compare puts last, of the keys that are stored alike, the one that is stored as it was sent.
func (k mapKey) compare(other mapKey) int {
	return cmp.Or(cmp.Compare(k.number, other.number), bytes.Compare(k.text, other.text), cmp.Compare(other.mended, k.mended), bytes.Compare(k.sent, other.sent))
}

// settleMap leaves each key's last entry, in key order: writers emit maps in any order, and rows must not depend on it.
// Keys may also differ only in bytes that are not stored. As rows they all stay, but a column holds a key once.
func (b *Batch) settleMap(f *field, fr frame, inColumn bool) error {
	s := &fr[f.slot]
	if s.count < 2 {
		return nil
	}
	defer func() { clear(b.keys) }()
	if err := b.readKeys(f, *s); err != nil {
		return err
	}
	slices.SortFunc(b.keys, func(a, b mapKey) int { return cmp.Or(a.compare(b), cmp.Compare(a.item, b.item)) })
	*s = slot{}
	for i, key := range b.keys {
		switch next := b.keys[min(i+1, len(b.keys)-1)]; {
		case next.item != key.item && key.compare(next) == 0:
		case inColumn && !bytes.Equal(key.sent, next.sent) && bytes.Equal(key.text, next.text):
			if err := b.dropEntry(f, key, next); err != nil {
				return err
			}
		default:
			b.chain(s, key.item, 1)
		}
	}
	return nil
}

func (b *Batch) readKeys(f *field, entries slot) error {
	keyField, top := f.message.fields[0], b.mark()
	b.keys, b.keyText = b.keys[:0], b.keyText[:0]
	for index, _ := entries.bits.split(); len(b.keys) < entries.count; index = int(b.items[index].next) {
		entry, err := b.open(f.message, pair(index, index), 0)
		if err != nil {
			return err
		}
		key := mapKey{item: index}
		switch v, _ := entry.get(keyField); keyField.kind {
		case stringKind:
			if key.text, key.sent = b.text(v), b.text(v); !plainASCII(key.sent) && !isClean(key.sent) {
				start := len(b.keyText)
				b.keyText, _, _ = appendClean(b.keyText, key.sent)
				key.text, key.mended = b.keyText[start:], 1
			}
		case int32Kind, int64Kind:
			key.number = uint64(v) ^ 1<<63
		default:
			key.number = uint64(v)
		}
		b.keys = append(b.keys, key)
		b.release(top)
	}
	return nil
}

// dropEntry lets an entry give way to another whose key is stored alike, if the column is lossy.
func (b *Batch) dropEntry(f *field, dropped, kept mapKey) error {
	if p := b.place(); !p.lossy {
		return fmt.Errorf("field %s has the keys %s and %s, which are one without NULs and bytes that are not UTF-8: "+
			"give --lossy-text %s to keep one of the two entries", f.fullName, excerpt(dropped.sent), excerpt(kept.sent), p.path)
	}
	_, err := b.mendText(f.message.fields[0], dropped.sent)
	return err
}
