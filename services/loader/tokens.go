package loader

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	minTokenLength = 16
	maxTokens      = 10_000
	loadOnly       = "load-only"
)

var spacedSign = regexp.MustCompile(` ?([=,]) ?`)

// Grant is what the bearer of a token may do. The zero Grant allows everything.
type Grant struct {
	// Schemas, if there are any, are the only ones allowed.
	Schemas []string
	// LoadOnly withholds the right to drop constraints.
	LoadOnly bool
}

func (g Grant) allows(schema string) bool {
	return len(g.Schemas) == 0 || slices.Contains(g.Schemas, schema)
}

// Tokens are kept by their digests, so that the time a lookup takes tells nothing about any.
type Tokens map[[sha256.Size]byte]Grant

// Add admits the bearer of token. Its errors never quote the token.
func (t Tokens) Add(token string, g Grant) error {
	digest := sha256.Sum256([]byte(token))
	switch _, listed := t[digest]; {
	case len(token) < minTokenLength || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"',;`, r) }):
		return fmt.Errorf("a token is at least %d ASCII characters, with no space, quote, comma or semicolon: `openssl rand -hex 32` makes one", minTokenLength)
	case listed:
		return errors.New("the token is given twice: keep one")
	case len(t) >= maxTokens:
		return fmt.Errorf("there are more than %d tokens", maxTokens)
	}
	t[digest] = g
	return nil
}

// Read adds the tokens of a file, each on a line with its limits:
//
//	TOKEN [schemas=NAME,NAME] [load-only] [# comment]
func (t Tokens) Read(r io.Reader) error {
	before := len(t)
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	for number := 1; lines.Scan(); number++ {
		if err := t.addLine(lines.Text()); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if lines.Err() == nil && len(t) == before {
		return errors.New("it has no token: put one on each line")
	}
	return lines.Err()
}

func (t Tokens) addLine(line string) error {
	words := strings.Fields(line)
	if comment := slices.IndexFunc(words, func(w string) bool { return w[0] == '#' }); comment >= 0 {
		words = words[:comment]
	}
	if len(words) == 0 {
		return nil
	}
	// The token stays apart, since it may end in =.
	words = append(words[:1], strings.Fields(spacedSign.ReplaceAllString(strings.Join(words[1:], " "), "$1"))...)
	var g Grant
	// A limit that is misread would grant more than was meant, so anything else is refused.
	for i, word := range words {
		names, isSchemas := parseSchemas(word)
		switch isLoadOnly := strings.EqualFold(word, loadOnly); {
		case (i == 0) == (isSchemas || isLoadOnly):
			return fmt.Errorf("word %d does not fit TOKEN [schemas=NAME,NAME] [load-only]", i+1)
		case isSchemas:
			g.Schemas = append(g.Schemas, names...)
		case isLoadOnly:
			g.LoadOnly = true
		}
	}
	return t.Add(words[0], g)
}

// parseSchemas reads schemas=NAME,NAME, with or without quotes around the list or each name.
func parseSchemas(word string) (names []string, ok bool) {
	key, list, _ := strings.Cut(word, "=")
	for name := range strings.SplitSeq(list, ",") {
		name = strings.Trim(name, `"'“”‘’`)
		// After a stray comma, the next limit would be read as a name.
		if name == "" || strings.EqualFold(name, loadOnly) || strings.Contains(name, "=") {
			return nil, false
		}
		names = append(names, name)
	}
	return names, strings.EqualFold(key, "schemas")
}
