package loader

import (
	"context"
	"strings"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxSchemaName is where PostgreSQL would cut a name, and two datasets become one.
const maxSchemaName = 63

// SchemaSearcher is a Database whose default schema comes from a search path, and so can move.
type SchemaSearcher interface {
	// CheckDefaultSchema refuses the default if the dataset that it stands for may be in another schema.
	CheckDefaultSchema(ctx context.Context) error
}

// ChooseSchema returns the schema that was typed, or else db's default.
func ChooseSchema(ctx context.Context, db Database, typed string) (string, error) {
	if typed != "" {
		return typed, nil
	}
	if searcher, ok := db.(SchemaSearcher); ok {
		return db.DefaultSchema(), searcher.CheckDefaultSchema(ctx)
	}
	return db.DefaultSchema(), nil
}

// schemaName is the schema that a request means. Every request passes through here.
func (s *Server) schemaName(ctx context.Context, typed string) (string, error) {
	name, err := ChooseSchema(ctx, s.db, typed)
	if len(name) > maxSchemaName || strings.ContainsFunc(name, unicode.IsControl) {
		return "", invalidf("schema %.80q: use a name of at most %d bytes, with no control characters", name, maxSchemaName)
	}
	if !grantOf(ctx).allows(name) {
		return "", status.Errorf(codes.PermissionDenied, "this token may not use schema %q: name one of its own with --schema", name)
	}
	if err != nil {
		return "", s.statusOf(name, err)
	}
	return name, nil
}
