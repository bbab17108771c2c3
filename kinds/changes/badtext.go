package changes

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/pkg/wire"
)

// JSON libraries refuse text that is not UTF-8, or replace it in silence. Whether it stops the run, and counting it, is
// for the rows' encoder, as with every other string. So each such byte goes through them as a marker and its hex.

// marker is random, so that no text holds it, and not ASCII, so that only a string can.
var marker = []byte("\ufffd" + rand.Text())

// escapes matches each escape of a JSON string, and a surrogate pair as one.
var escapes = regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u[dD][89a-fA-F]..|\\.`)

// hideBadText takes valid JSON. Half of a surrogate pair is no character either, and counts as one bad byte.
func hideBadText(text []byte) []byte {
	if bytes.Contains(text, []byte(`\u`)) {
		text = escapes.ReplaceAllFunc(text, func(escape []byte) []byte {
			if len(escape) == len(`\ud800`) {
				return []byte{0xff}
			}
			return escape
		})
	}
	if utf8.Valid(text) {
		return text
	}
	var hidden []byte
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 {
			hidden = hex.AppendEncode(append(hidden, marker...), text[:1])
		} else {
			hidden = append(hidden, text[:size]...)
		}
		text = text[size:]
	}
	return hidden
}

// revealBadText undoes hideBadText in one string.
func revealBadText(text []byte) []byte {
	revealed, rest, found := bytes.Cut(text, marker)
	for revealed = revealed[:len(revealed):len(revealed)]; found; {
		revealed, _ = hex.AppendDecode(revealed, rest[:2]) // hideBadText wrote them.
		text, rest, found = bytes.Cut(rest[2:], marker)
		revealed = append(revealed, text...)
	}
	return revealed
}

// appendRevealed copies a message that the protobuf library wrote, and undoes hideBadText in all its strings.
func appendRevealed(out, encoded []byte, message protoreflect.MessageDescriptor) ([]byte, error) {
	if !bytes.Contains(encoded, marker) {
		return append(out, encoded...), nil
	}
	f := wire.Scan(encoded)
	for f.Next() {
		switch field := message.Fields().ByNumber(f.Number()); {
		case !bytes.Contains(f.Field(), marker):
			out = append(out, f.Field()...)
		case field == nil:
			f.Err = errors.New("an extension holds text that is not UTF-8")
		case field.Kind() == protoreflect.StringKind:
			out = wire.AppendBytes(out, f.Number(), revealBadText(f.Bytes()))
		case field.Kind() == protoreflect.MessageKind:
			content, err := appendRevealed(nil, f.Bytes(), field.Message())
			out, f.Err = wire.AppendBytes(out, f.Number(), content), err
		default:
			f.Err = fmt.Errorf("%s holds text that is not UTF-8", field.FullName())
		}
	}
	return out, f.Err
}
