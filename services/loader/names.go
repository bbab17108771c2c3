package loader

import (
	"context"
	"strings"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir-data/weir/db"
)

// maxSchemaName is where PostgreSQL would cut a name, and two datasets become one.
const maxSchemaName = 63

// schemaName is the schema that a request means. Every request passes through here.
func (s *Server) schemaName(ctx context.Context, typed string) (string, error) {
	name, err := db.ChooseSchema(ctx, s.db, typed)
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
