package postgres

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
)

const publicSchema = "public"

// defaultSchema is where a dataset goes if no --schema is given.
type defaultSchema struct {
	name string
	// others are the schemas that the same DSN may have stood for before.
	others  []string
	checked atomic.Bool
}

// choose takes the schema in which psql would make a table: the first on the path that is there.
// If none is, it takes the first that the path names, which Weir then creates.
func (d *defaultSchema) choose(dsn db.DSN, searchPath string, existing []string) {
	if d.name = dsn.Schema; d.name != "" {
		return
	}
	if d.name = firstNamed(searchPath); len(existing) > 0 {
		d.name = existing[0]
	}
	// A search path changes when a schema is made, and the first release did not heed it at all.
	if d.name != publicSchema {
		d.others = append(slices.Clone(existing), publicSchema)
	}
}

// DefaultSchema implements db.Database.
func (pg *Database) DefaultSchema() string { return pg.defaultSchema.name }

// CheckDefaultSchema implements db.SchemaSearcher.
func (pg *Database) CheckDefaultSchema(ctx context.Context) error {
	d := &pg.defaultSchema
	if len(d.others) == 0 || d.checked.Load() {
		return nil
	}
	datasets, err := pg.Schemas(ctx)
	if err != nil {
		return err
	}
	if slices.Contains(datasets, d.name) {
		d.checked.Store(true)
		return nil
	}
	for _, other := range d.others {
		if slices.Contains(datasets, other) {
			return ledger.Refusef("the search_path leads here, but schema %q holds a dataset that the same DSN may have filled: "+
				"to go on with that one give --schema %[1]q, or add schemaName=%[1]s to the DSN; to start another give --schema %q", other, d.name)
		}
	}
	return nil
}

// searchPathOption finds the setting among the arguments in a DSN's options, where a backslash escapes a space.
var (
	searchPathOption = regexp.MustCompile(`(?i)(?:^|\s)(?:-c\s*|--)search[_-]path=((?:\\.|\S)*)`)
	backslashed      = regexp.MustCompile(`\\(.)`)
)

func schemaInDSN(dsn db.DSN) (string, error) {
	config, err := parseConfig(dsn)
	if err != nil {
		return "", err
	}
	var inOptions string
	for _, found := range searchPathOption.FindAllStringSubmatch(config.ConnConfig.RuntimeParams["options"], -1) {
		inOptions = backslashed.ReplaceAllString(found[1], "$1")
	}
	return cmp.Or(dsn.Schema, firstNamed(cmp.Or(config.ConnConfig.RuntimeParams["search_path"], inOptions))), nil
}

var pathEntry = regexp.MustCompile(`"((?:[^"]|"")*)"|[^\s,]+`)

// firstNamed returns the first schema that a search path names outright, or else public.
func firstNamed(searchPath string) string {
	for _, entry := range pathEntry.FindAllStringSubmatch(searchPath, -1) {
		name := strings.ReplaceAll(entry[1], `""`, `"`)
		if !strings.HasPrefix(entry[0], `"`) {
			name = strings.Map(foldASCII, entry[0])
		}
		if name != "" && name != "$user" && !strings.HasPrefix(name, "pg_") {
			return name
		}
	}
	return publicSchema
}

// foldASCII lowers a name as the server does.
func foldASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}
