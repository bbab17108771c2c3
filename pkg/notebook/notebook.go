// Package notebook reads and writes a dataset's notes, through a loader.
//
// Most modules make a block's rows from that block alone. One that needs more,
// such as the pools that earlier blocks created, keeps it in notes: texts by key.
// Each batch of notes is a revision, and the ledger records which revision each
// block was computed with. So a later run can tell which blocks a note came too late for.
//
//	book, err := notebook.Read(ctx, client, schema)
//	book.Set("key", "value")
//	err = book.Write(ctx)
package notebook

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// perMessage is how many notes go in one message.
const perMessage = 20_000

// Note is a key's value, and the revision that set it, counted from 1.
type Note struct {
	Value    string
	Revision int
}

// Book is a dataset's notes, with its ledger as it was when they were read.
// The zero Book is that of no dataset.
type Book struct {
	ledger.Ledger
	// Writer is set if the book may be written.
	Writer *loaderv1.Writer

	client loaderv1.LoaderServiceClient
	schema string
	notes  map[string]Note
	// changed is set once a note awaits Write.
	changed bool
}

// Read returns a schema's notes. A schema with no dataset has none.
func Read(ctx context.Context, client loaderv1.LoaderServiceClient, schema string) (*Book, error) {
	b := &Book{client: client, schema: schema}
	err := loaderv1.Answers(client.ReadNotes(ctx, &loaderv1.ReadNotesRequest{Schema: schema}))(b.take)
	if status.Code(err) == codes.NotFound {
		return b, nil
	}
	return b, err
}

// Restore returns the book that Marshal saved. Its ledger has no ranges: they have moved on since.
func Restore(saved []byte) (*Book, error) {
	var whole loaderv1.ReadNotesResponse
	if err := proto.Unmarshal(saved, &whole); err != nil {
		return nil, fmt.Errorf("read saved notes: %w", err)
	}
	b := new(Book)
	return b, b.take(&whole)
}

// Marshal saves a book that has nothing left to write.
func (b *Book) Marshal() ([]byte, error) {
	whole := &loaderv1.ReadNotesResponse{Dataset: &loaderv1.Dataset{Id: b.ID, Revisions: b.Revisions}}
	for key, note := range b.notes {
		whole.Notes = append(whole.Notes, &loaderv1.Note{Key: key, Value: note.Value, Revision: b.Revisions[note.Revision-1]})
	}
	return proto.Marshal(whole)
}

func (b *Book) take(some *loaderv1.ReadNotesResponse) error {
	if d := some.GetDataset(); d != nil {
		b.Ledger = *ledger.FromProto(d)
	}
	places := b.places()
	for _, note := range some.GetNotes() {
		if revision := places[note.GetRevision()]; revision > b.notes[note.GetKey()].Revision {
			b.put(note.GetKey(), Note{note.GetValue(), revision})
		}
	}
	return nil
}

// places numbers the revisions. One that the ledger does not list, as after a restore, is 0.
func (b *Book) places() map[string]int {
	places := map[string]int{}
	for i, revision := range b.Revisions {
		places[revision] = i + 1
	}
	return places
}

func (b *Book) put(key string, note Note) {
	if b.notes == nil {
		b.notes = map[string]Note{}
	}
	b.notes[key] = note
}

// Get returns the zero Note for a key that has none.
func (b *Book) Get(key string) Note { return b.notes[key] }

// All yields every note, in no order.
func (b *Book) All() iter.Seq2[string, Note] { return maps.All(b.notes) }

// Set gives a key a value in the next revision, unless it has that value already.
func (b *Book) Set(key, value string) {
	if b.notes[key].Value != value {
		b.put(key, Note{value, b.Next()})
		b.changed = true
	}
}

// Discard forgets the notes of a book that has never been written.
func (b *Book) Discard() { b.notes, b.changed = nil, false }

// Next is the number of the revision that Write would add.
func (b *Book) Next() int { return len(b.Revisions) + 1 }

// Changed reports whether there is anything to write.
func (b *Book) Changed() bool { return b.changed }

// Latest names the last revision that was written, or is empty.
func (b *Book) Latest() string {
	if revisions := b.Revisions; len(revisions) > 0 {
		return revisions[len(revisions)-1]
	}
	return ""
}

// Write stores what was set. It fails with codes.Aborted if another run has
// written notes since these were read; the caller then reads them again. explains
// is the blocks of format 1, if any, that were computed with just what the book then has.
func (b *Book) Write(ctx context.Context, explains ...span.Span) error {
	var notes []*loaderv1.Note
	for key, note := range b.notes {
		if note.Revision == b.Next() {
			notes = append(notes, &loaderv1.Note{Key: key, Value: note.Value})
		}
	}
	stream, err := b.client.WriteNotes(ctx)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(notes, perMessage) {
		// After a failure, the answer says why.
		if stream.Send(&loaderv1.WriteNotesRequest{Writer: b.Writer, Explains: span.Set(explains).Proto(), Revisions: uint32(b.Next() - 1), Notes: some}) != nil {
			break
		}
	}
	written, err := stream.CloseAndRecv()
	if err != nil {
		return err
	}
	b.Ledger, b.changed = *ledger.FromProto(written.GetDataset()), false
	return nil
}

// ReadBack calls each with the lines that the loader makes of some blocks' rows.
func (b *Book) ReadBack(ctx context.Context, blocks span.Set, each func(line string) error) error {
	if len(blocks) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return loaderv1.Answers(b.client.ReadBack(ctx, &loaderv1.ReadBackRequest{Schema: b.schema, Blocks: blocks.Proto()}))(func(some *loaderv1.ReadBackResponse) error {
		for _, line := range some.GetLines() {
			if err := each(line); err != nil {
				return err
			}
		}
		return nil
	})
}

// Stretch is held blocks that were computed alike.
type Stretch struct {
	span.Span
	Rules uint32
	// Noted says that the rows depend on notes, as they were at Revision.
	Noted    bool
	Revision int
}

// Stretches returns the dataset's final blocks, in ascending order.
func (b *Book) Stretches() (all []Stretch) {
	places := b.places()
	for _, r := range b.Ranges {
		for _, s := range r.Stretches {
			if final := s.Intersect(span.Span{Stop: r.ReversibleFrom}); !final.Empty() {
				all = append(all, Stretch{final, s.Rules, s.Revision != "", places[s.Revision]})
			}
		}
	}
	return all
}

// Blocks returns the final blocks of the stretches that keep accepts.
func (b *Book) Blocks(keep func(Stretch) bool) span.Set {
	var kept []span.Span
	for _, s := range b.Stretches() {
		if keep(s) {
			kept = append(kept, s.Span)
		}
	}
	return span.Union(kept...)
}
