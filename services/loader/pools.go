package loader

import (
	"strings"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/poolstate"
)

const poolsPerMessage = 1000

// Pools implements loaderv1.LoaderServiceServer.
func (s *Server) Pools(req *loaderv1.PoolsRequest, stream loaderv1.LoaderService_PoolsServer) error {
	ctx := stream.Context()
	name, err := s.schemaName(ctx, req.GetSchema())
	if err != nil {
		return err
	}
	if err := checkBlocks(req.GetBefore()); err != nil {
		return invalidf("%v", err)
	}
	l, err := s.db.Read(ctx, name)
	if err != nil {
		return s.statusOf(name, err)
	}
	if _, ok := l.Layout.Table(poolstate.ChangesetTable); !ok {
		return nil
	}
	release, err := s.admit(ctx, false)
	if err != nil {
		return err
	}
	defer release()

	var lines []string
	flush := func() error {
		some := &loaderv1.PoolsResponse{Lines: strings.Join(lines, "\n")}
		lines = lines[:0]
		return stream.Send(some)
	}
	err = s.db.Pools(ctx, name, req.GetBefore(), func(line string) {
		if lines = append(lines, line); len(lines) == poolsPerMessage {
			_ = flush() // A failed send ends ctx, and with it the query.
		}
	})
	if err != nil {
		return s.statusOf(name, err)
	}
	return flush()
}
