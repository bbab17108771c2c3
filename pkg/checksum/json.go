package checksum

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"
)

// hashJSON hashes the value that text begins with, and returns what follows it. JSONB keeps neither the order of
// an object's keys, nor spaces, nor how a string or a number was spelled, so none of those count.
func (s *Summer) hashJSON(text []byte) (hash uint64, rest []byte) {
	if text = skipSeparators(text); len(text) == 0 {
		return null, nil
	}
	switch opening := text[0]; opening {
	case '"':
		content, rest := s.unquote(text[1:])
		return xxh3.Hash(content), rest
	case '[', '{':
		hash = mix(seed, uint64(opening))
		for text = skipSeparators(text[1:]); len(text) > 0 && text[0] != ']' && text[0] != '}'; text = skipSeparators(text) {
			if opening == '[' {
				var element uint64
				element, text = s.hashJSON(text)
				hash = mix(hash, element)
				continue
			}
			key, after := s.unquote(text[1:])
			name, counts := xxh3.Hash(key), !slices.Contains(s.ignored, string(key))
			var value uint64
			if value, text = s.hashJSON(after); counts {
				hash += mix(mix(seed, name), value)
			}
		}
		return hash, text[min(1, len(text)):]
	}
	end := 1
	for end < len(text) && text[end] != ',' && text[end] != ']' && text[end] != '}' {
		end++
	}
	return s.hashBare(text[:end]), text[end:]
}

func skipSeparators(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == ',' || text[0] == ':') {
		text = text[1:]
	}
	return text
}

// hashBare takes true, false, null or a number. PostgreSQL spells a number without an exponent, and has no -0.
func (s *Summer) hashBare(word []byte) uint64 {
	if (word[0] == '-' || word[0] <= '9') && (bytes.IndexByte(word, 'e') >= 0 || string(word) == "-0") {
		x, _ := strconv.ParseFloat(string(word), 64) // Weir wrote it, as the shortest that reads back.
		s.text = strconv.AppendFloat(s.text[:0], x+0, 'f', -1, 64)
		word = s.text
	}
	return mix(null, xxh3.Hash(word))
}

// unquote reads a string from after its first quote. The content is valid until the next call.
func (s *Summer) unquote(text []byte) (content, rest []byte) {
	content, rest, _ = bytes.Cut(text, []byte{'"'})
	if bytes.IndexByte(content, '\\') < 0 {
		return content, rest
	}
	s.text = s.text[:0]
	for len(text) > 0 && text[0] != '"' {
		c, size := text[0], 1
		if c == '\\' && len(text) > 1 {
			c, size = text[1], 2
			if i := bytes.IndexByte([]byte("bfnrt"), c); i >= 0 {
				c = "\b\f\n\r\t"[i]
			} else if c == 'u' && len(text) >= 6 {
				code, _ := strconv.ParseUint(string(text[2:6]), 16, 8) // Both sides escape control characters only.
				c, size = byte(code), 6
			}
		}
		s.text, text = append(s.text, c), text[size:]
	}
	return s.text, text[min(1, len(text)):]
}
