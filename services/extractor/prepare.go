package extractor

import (
	"cmp"
	"context"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/pkg/span"
)

// notesFile is the side file with the dataset's notes as last seen.
const notesFile = "notes"

// prepare reads the ledger and the notes, and has Prepare bring those up to date. At the start of
// a run the spool's copy will do for a loader that is away, if Prepare has nothing to add to it.
func (e *Extractor) prepare(ctx context.Context, starting bool) (book *notebook.Book, outdated span.Set, err error) {
	c, l := e.config, e.lanes[0]
	err = l.retry(ctx, newDelay(), func() (err error) {
		book, err = notebook.Read(ctx, c.Loader, c.Schema)
		if starting && isPassing(err) {
			if book = e.savedNotes(ctx); book != nil {
				return nil
			}
		}
		if err != nil || c.Prepare == nil {
			return err
		}
		outdated, err = e.updateNotes(ctx, book)
		return err
	})
	return book, outdated, err
}

func (e *Extractor) updateNotes(ctx context.Context, book *notebook.Book) (span.Set, error) {
	c, l := e.config, e.lanes[0]
	// A dataset that is not this run's says so first, and one that this run would make waits for Prepare's consent.
	open := func() error {
		opened, err := c.Loader.Open(ctx, l.openRequest(c.AllowAdditions))
		d := opened.GetDataset()
		book.ID, book.Limits = cmp.Or(book.ID, d.GetId()), ledger.FromProto(d).Limits
		book.Writer = &loaderv1.Writer{Schema: c.Schema, DatasetId: d.GetId(), ModuleHash: d.GetModule().GetHash(), Layout: d.GetLayout(), Owner: l.memory.Owner}
		return err
	}
	if book.Exists() || l.memory.DatasetID != "" {
		if err := open(); err != nil {
			return nil, err
		}
	}
	outdated, err := c.Prepare(ctx, book)
	if err == nil && book.Writer == nil {
		err = open()
	}
	if err == nil && book.Changed() {
		err = book.Write(ctx)
	}
	if err != nil {
		return nil, err
	}
	saved, err := book.Marshal()
	if err == nil {
		err = l.spool.WriteFile(notesFile, saved, false)
	}
	if err != nil {
		c.Log.Warn("could not copy the dataset's notes to the spool, so the next start will need the loader", "error", err)
	}
	return outdated, nil
}

// savedNotes returns nil unless the spool's copy of the notes is all that the run needs.
func (e *Extractor) savedNotes(ctx context.Context) *notebook.Book {
	l := e.lanes[0]
	saved, err := l.spool.ReadFile(notesFile)
	if err != nil {
		return nil
	}
	book, err := notebook.Restore(saved)
	if err != nil || book.ID != l.memory.DatasetID {
		return nil
	}
	if _, err := e.config.Prepare(ctx, book); err != nil || book.Changed() {
		return nil
	}
	return book
}
