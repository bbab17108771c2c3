package descriptor

import (
	"regexp"
	"strings"
)

var (
	acronymEnd = regexp.MustCompile(`([A-Z])([A-Z][a-z])`)
	wordStart  = regexp.MustCompile(`([a-z0-9])([A-Z])`)
)

// SnakeCase makes erc20_transfer of ERC20Transfer. Datasets have tables and columns
// that it has named, so its results must never change.
func SnakeCase(name string) string {
	return strings.ToLower(wordStart.ReplaceAllString(acronymEnd.ReplaceAllString(name, "${1}_$2"), "${1}_$2"))
}

// PascalCase makes Erc20Transfer of erc20_transfer. A hyphen, dot or space also ends a word.
func PascalCase(name string) string {
	var pascal strings.Builder
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return strings.ContainsRune("_-. ", r) }) {
		letters := []rune(word)
		pascal.WriteString(strings.ToUpper(string(letters[0])) + string(letters[1:]))
	}
	return pascal.String()
}
