package loader

import (
	"context"
	"crypto/sha256"
	"strings"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
)

const whichToken = "set WEIR_LOADER_TOKEN to the loader's WEIR_TOKEN, or to one from the token_file that it logged at its start"

type grantKey struct{}

// authenticate lets in the bearer of a token, or anyone if the loader has none, which
// is for one that opens no port. Health is open, so that a probe needs no secret.
func (s *Server) authenticate(ctx context.Context) (context.Context, error) {
	method, _ := grpc.Method(ctx)
	if len(s.config.Tokens) == 0 || strings.HasPrefix(method, "/"+grpc_health_v1.Health_ServiceDesc.ServiceName+"/") {
		return ctx, nil
	}
	token, err := auth.AuthFromMD(ctx, "bearer")
	if err != nil {
		return nil, status.Error(codes.Unauthenticated, "the loader needs a token: "+whichToken+", or send it as `authorization: Bearer TOKEN`")
	}
	grant, ok := s.config.Tokens[sha256.Sum256([]byte(token))]
	if !ok {
		return nil, status.Error(codes.Unauthenticated, "the loader does not know this token: "+whichToken)
	}
	if grant.LoadOnly && method == loaderv1.ConstraintsService_Drop_FullMethodName {
		return nil, status.Error(codes.PermissionDenied, "this token is load-only: use one that may drop constraints")
	}
	return context.WithValue(ctx, grantKey{}, grant), nil
}

func grantOf(ctx context.Context) Grant {
	grant, _ := ctx.Value(grantKey{}).(Grant)
	return grant
}
