package loader

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

const (
	// perMessage is how many notes or lines go in one message.
	perMessage = 1000
	// maxKey is well within what an index takes.
	maxKey = 1024
)

// ReadNotes implements loaderv1.LoaderServiceServer.
func (s *Server) ReadNotes(req *loaderv1.ReadNotesRequest, stream loaderv1.LoaderService_ReadNotesServer) error {
	ctx := stream.Context()
	name, l, err := s.read(ctx, req.GetSchema())
	if err != nil {
		return err
	}
	if err := stream.Send(&loaderv1.ReadNotesResponse{Dataset: s.describe(name, l)}); err != nil || len(l.Revisions) == 0 {
		return err
	}
	return s.statusOf(name, inMessages(
		func(yield func(*loaderv1.Note)) error { return s.db.ReadNotes(ctx, name, yield) },
		func(notes []*loaderv1.Note) error { return stream.Send(&loaderv1.ReadNotesResponse{Notes: notes}) }))
}

// ReadBack implements loaderv1.LoaderServiceServer.
func (s *Server) ReadBack(req *loaderv1.ReadBackRequest, stream loaderv1.LoaderService_ReadBackServer) error {
	ctx := stream.Context()
	if err := checkSpans(req.GetBlocks()...); err != nil {
		return err
	}
	release, err := s.admit(ctx, false) // It may scan a table, which must not starve the head.
	if err != nil {
		return err
	}
	defer release()
	name, l, err := s.read(ctx, req.GetSchema())
	if err != nil {
		return err
	}
	for _, blocks := range span.SetFromProto(req.GetBlocks()).Within(l.Held().Hull()) {
		if query := s.config.ReadBack(s.db.Dialect(), name, l.Dataset, blocks); query != "" && err == nil {
			err = inMessages(
				func(yield func(string)) error { return s.db.Query(ctx, query, yield) },
				func(lines []string) error { return stream.Send(&loaderv1.ReadBackResponse{Lines: lines}) })
		}
	}
	return s.statusOf(name, err)
}

// read returns the schema that a request means, and its ledger.
func (s *Server) read(ctx context.Context, typed string) (name string, l *ledger.Ledger, err error) {
	if name, err = s.schemaName(ctx, typed); err == nil {
		l, err = s.db.Read(ctx, name)
	}
	return name, l, s.statusOf(name, err)
}

// inMessages sends what query yields.
func inMessages[T any](query func(yield func(T)) error, send func([]T) error) error {
	var some []T
	err := query(func(item T) {
		if some = append(some, item); len(some) == perMessage {
			_ = send(some) // A failed send ends the call's context, and with it the query.
			some = nil
		}
	})
	if err != nil {
		return err
	}
	return send(some)
}

// WriteNotes implements loaderv1.LoaderServiceServer.
func (s *Server) WriteNotes(stream loaderv1.LoaderService_WriteNotesServer) error {
	ctx, revision := stream.Context(), rand.Text()[:12]
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	name, _, err := s.writerOf(ctx, first.GetWriter())
	if err != nil {
		return err
	}
	for req := first; !errors.Is(err, io.EOF); req, err = stream.Recv() {
		if err != nil {
			return err
		}
		for _, note := range req.GetNotes() {
			if len(note.GetKey()) > maxKey || strings.ContainsRune(note.GetKey()+note.GetValue(), 0) {
				return invalidf("note %.40q has a NUL, or a key past the limit of %d bytes", note.GetKey(), maxKey)
			}
		}
		if err := s.db.WriteNotes(ctx, name, revision, req.GetNotes()); err != nil {
			return s.statusOf(name, err)
		}
	}
	dataset, err := s.updateAs(ctx, first.GetWriter(), func(l *ledger.Ledger) error {
		return l.Revise(int(first.GetRevisions()), revision, span.SetFromProto(first.GetExplains()))
	})
	if err != nil {
		return err
	}
	return stream.SendAndClose(&loaderv1.WriteNotesResponse{Dataset: dataset})
}
