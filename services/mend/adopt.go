package mend

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/cursor"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/services/extractor"
)

// glance is how often the old sink's cursor is read while it is being watched.
const glance = 100 * time.Millisecond

// OldSink is what `substreams sink` has left in a schema.
type OldSink struct {
	Database db.Adopter
	Schema   string
	// CursorsTable is for a module that emits DatabaseChanges, and CursorFile for any other on a database that has no table for it.
	CursorsTable, CursorFile string
	Log                      *slog.Logger
}

// Move is how the old sink ran a module.
type Move struct {
	Module extractor.Module
	// Script is the package's SQL, if it has any.
	Script string
	Start  uint64
	// ModuleHash, unless it is empty, names the cursor to go on from.
	ModuleHash string
	// Leave names tables, and columns as TABLE.COLUMN, that need not fit the package.
	Leave []string
}

// Plan is an adoption that has changed nothing yet.
type Plan struct {
	ledger.Dataset
	Changes []string
	// cursors is all of the old sink's, as they were first read.
	cursors map[string]string
}

// Plan reads the old sink's cursor, and refuses tables that Weir could not go on with.
func (o OldSink) Plan(ctx context.Context, m Move) (p Plan, err error) {
	found, err := o.findTables(ctx)
	if err != nil {
		return p, err
	}
	a, ofEdits := &ledger.Adoption{Start: m.Start}, m.Module.Output == edits.Output()
	m.Module.Rules = schema.UpstreamRules
	switch {
	case ofEdits && found[o.CursorsTable] == nil:
		return p, fmt.Errorf("it has no table %q, where the old sink keeps the cursor of a module that emits DatabaseChanges: check --schema, MODULE and --cursors-table", o.CursorsTable)
	case ofEdits:
		a.Table, m.Module.Rules = o.CursorsTable, schema.Rules
	case found[schema.BlocksTable] == nil:
		return p, errors.New("it has no table _blocks_, which the old sink makes for this kind of module: check --schema and MODULE")
	case found[db.RowsCursorTable] != nil:
		a.Table, a.Key = db.RowsCursorTable, db.RowsCursorKey
	}
	if p.cursors, err = o.cursors(ctx, a); err != nil {
		return p, err
	}
	if ofEdits {
		a.Key, err = chooseCursor(p.cursors, m.Module.Identity.GetHash(), m.ModuleHash)
	} else if m.ModuleHash != "" {
		err = errors.New("--module-hash has no effect, since the old sink keeps no hash for this kind of module: leave it out")
	}
	if err != nil {
		return p, err
	}
	if p.cursors[a.Key] == "" {
		return p, errors.New("the old sink has no cursor yet, so there is nothing to adopt: load into an empty schema")
	}
	c, err := cursor.Parse(p.cursors[a.Key])
	if err != nil {
		return p, fmt.Errorf("the old sink's cursor: %w", err)
	}
	a.Position = ledger.Position{Next: c.Block + 1, Hash: c.Hash, Cursor: c.Text, ReversibleFrom: c.Final + 1}
	derived, err := m.Module.Schema()
	if err != nil {
		return p, err
	}
	p.Dataset = ledger.Dataset{
		ID: rand.Text(), Module: ledger.ModuleFromProto(m.Module.Identity), Message: string(m.Module.Output.FullName()),
		Layout: derived.Layout, LayoutRules: uint32(m.Module.Rules), Adoption: a,
	}
	if ofEdits {
		p.Scripts, err = []string{db.Script{Text: m.Script}.Sum()}, found.checkScript(m)
	} else {
		err = o.checkRows(ctx, found, p.Dataset, m.Leave)
	}
	if err = cmp.Or(err, new(ledger.Ledger).Adopt(p.Dataset)); err != nil {
		return p, err
	}
	p.Changes, err = o.Database.PlanAdoption(ctx, o.Schema, p.Dataset)
	return p, err
}

// cursors has a file's under the empty key.
func (o OldSink) cursors(ctx context.Context, a *ledger.Adoption) (map[string]string, error) {
	if a.Table != "" {
		return o.Database.Cursors(ctx, o.Schema, a.Table)
	}
	text, err := os.ReadFile(o.CursorFile)
	if err != nil {
		return nil, fmt.Errorf("read the old sink's cursor, whose file --cursor-file-path names: %w", err)
	}
	return map[string]string{"": string(text)}, nil
}

// chooseCursor takes the module's own only if none is further on. Under another hash, later blocks have been applied to the same tables.
func chooseCursor(cursors map[string]string, own, named string) (string, error) {
	if _, found := cursors[named]; named != "" && !found {
		return "", fmt.Errorf("no cursor has the hash that --module-hash names: the table has %v", slices.Sorted(maps.Keys(cursors)))
	}
	chosen, furthest := own, cursor.Cursor{}
	for _, hash := range append([]string{own}, slices.Sorted(maps.Keys(cursors))...) {
		if c, err := cursor.Parse(cursors[hash]); err == nil && (furthest.Text == "" || c.Block > furthest.Block) {
			chosen, furthest = hash, c
		}
	}
	if named != "" || chosen == own {
		return cmp.Or(named, own), nil
	}
	return "", fmt.Errorf("the furthest cursor, on block %d, is of module hash %s, and this module has %s: give the package, --network and --params "+
		"that the old sink ran with, or go on from that cursor with --module-hash %[2]s", furthest.Block, chosen, own)
}

// Adopt carries out a plan, once the old sink's cursor has stood still for a while.
func (o OldSink) Adopt(ctx context.Context, p Plan, watch time.Duration) error {
	o.Log.InfoContext(ctx, "watching the old sink's cursor, to see that it has stopped", "for", watch.String())
	for end := time.Now().Add(watch); ; {
		if err := o.checkStill(ctx, p); err != nil {
			return err
		}
		if time.Now().After(end) {
			return o.Database.Adopt(ctx, o.Schema, p.Dataset)
		}
		select {
		case <-time.After(glance):
		case <-ctx.Done():
			return errors.New("interrupted, with nothing changed")
		}
	}
}

func (o OldSink) checkStill(ctx context.Context, p Plan) error {
	now, err := o.cursors(ctx, p.Adoption)
	if err == nil && !maps.Equal(now, p.cursors) {
		return db.ErrStillWriting
	}
	return err
}

// HandBack returns the cursor that it leaves for the old sink, which is the zero one if it has only finished an earlier hand-back.
func (o OldSink) HandBack(ctx context.Context) (left cursor.Cursor, err error) {
	// A file in the wrong place would leave the old sink with its old cursor.
	if l, err := o.Database.Read(ctx, o.Schema); err == nil && l.Adoption != nil && l.Adoption.Table == "" {
		found, err := o.cursors(ctx, l.Adoption)
		if err != nil {
			return left, err
		}
		if !l.Adoption.Leaving && strings.TrimSpace(found[""]) != l.Adoption.Cursor {
			return left, fmt.Errorf("%s does not have the cursor that was adopted: name the old sink's file with --cursor-file-path, "+
				"and if that has changed since, put %s back in it", o.CursorFile, l.Adoption.Cursor)
		}
	}
	err = o.Database.HandBack(ctx, o.Schema, func(l *ledger.Ledger, c cursor.Cursor) error {
		if left = c; l.Adoption.Table != "" {
			return nil
		}
		return writeSynced(o.CursorFile, c.Text)
	})
	return left, err
}

// writeSynced writes in place, since the file may be a mount of its own. The ledger outlives a write that is torn.
func writeSynced(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err == nil {
		_, err = file.WriteString(text)
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil {
		return fmt.Errorf("write the old sink's cursor: %w", err)
	}
	return nil
}
