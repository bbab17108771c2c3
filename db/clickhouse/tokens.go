package clickhouse

import (
	"regexp"
	"slices"
	"strings"
)

// token is a word, a quoted text or one other character of some SQL, and where that ends.
type token struct {
	text string
	end  int
}

type tokens []token

// lexeme matches what is skipped, in its first group, or else a token. A quote that is never closed is a
// token by itself, and left for the server to refuse.
var lexeme = regexp.MustCompile(`(?s)^(?:(\s+|(?:--|//|# |#!)[^\n]*)|[\w$]+|'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*"|` +
	"`(?:[^`\\\\]|\\\\.|``)*`|‘[^’]*’|“[^”]*”|.)")

var heredocTag = regexp.MustCompile(`^\$\w*\$`)

// tokenize reads SQL as the server's lexer does, and leaves out spaces and comments.
func tokenize(sql string) (all tokens) {
	for at := 0; at < len(sql); {
		rest := sql[at:]
		match := lexeme.FindStringSubmatchIndex(rest)
		size, skipped := match[1], match[3] > 0
		if comment := blockComment(rest); comment > 0 {
			size, skipped = comment, true
		} else if tag := heredocTag.FindString(rest); tag != "" {
			if body, _, closed := strings.Cut(rest[len(tag):], tag); closed {
				size = len(body) + 2*len(tag)
			}
		}
		if at += size; !skipped {
			all = append(all, token{rest[:size], at})
		}
	}
	return all
}

// blockComment is the size of the comment that text begins with, or 0. Such comments nest.
func blockComment(text string) int {
	for i, depth := 0, 0; i+1 < len(text); i++ {
		switch text[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return i + 1
			}
		}
		if depth <= 0 {
			break
		}
	}
	return 0
}

// is reports whether there is a token at i, and it is one of some words in any letter case.
func (t tokens) is(i int, words ...string) bool {
	return i >= 0 && i < len(t) && slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(t[i].text, word) })
}

// skip returns the first index from i on that has none of the words.
func (t tokens) skip(i int, words ...string) int {
	for t.is(i, words...) {
		i++
	}
	return i
}

// tableAt reads the name that begins at i, which may have no database. It also returns the index after it.
func (t tokens) tableAt(i int) (id tableID, after int) {
	if t.is(i+1, ".") && i+2 < len(t) {
		return tableID{unquote(t[i].text), unquote(t[i+2].text)}, i + 3
	}
	if i < len(t) {
		return tableID{name: unquote(t[i].text)}, i + 1
	}
	return tableID{}, len(t)
}

// subject returns what a statement makes, changes or drops, and the index after its name. That is 0 for any other statement.
func (t tokens) subject() (id tableID, after int) {
	kind := t.skip(1, "OR", "REPLACE", "MATERIALIZED")
	if !t.is(0, "CREATE", "REPLACE", "ALTER", "DROP", "TRUNCATE") || !t.is(kind, "TABLE", "VIEW", "DICTIONARY", "DATABASE", "FUNCTION") {
		return tableID{}, 0
	}
	return t.tableAt(t.skip(kind+1, "IF", "NOT", "EXISTS", "EMPTY"))
}

var unescapes = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `\"`, `"`, "\\`", "`", `\n`, "\n", `\t`, "\t", `\r`, "\r", `\0`, "\x00", `\b`, "\b", `\f`, "\f")

// unquote returns the name or the text that a token stands for.
func unquote(text string) string {
	if quote := text[:1]; len(text) > 1 && strings.ContainsAny(quote, "`\"'") {
		return strings.ReplaceAll(unescapes.Replace(text[1:len(text)-1]), quote+quote, quote)
	}
	return text
}
