package clickhouse

import (
	"strconv"
	"strings"
)

var (
	identifierEscapes = strings.NewReplacer(`\`, `\\`, "`", "\\`")
	literalEscapes    = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
)

// quoteName quotes the name of a database, table or column.
func quoteName(name string) string { return "`" + identifierEscapes.Replace(name) + "`" }

func literal(text string) string { return `'` + literalEscapes.Replace(text) + `'` }

func number(n uint64) string { return strconv.FormatUint(n, 10) }

func qualified(database, table string) string { return quoteName(database) + "." + quoteName(table) }

// list spells items with commas between them.
func list[T any](items []T, spell func(T) string) string {
	spelled := make([]string, len(items))
	for i, item := range items {
		spelled[i] = spell(item)
	}
	return strings.Join(spelled, ", ")
}
