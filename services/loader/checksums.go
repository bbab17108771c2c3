package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/checksum"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// lookBack is how many blocks with rows are searched for each table's last.
const lookBack = 1000

// checkLastRows refuses to build on ranges whose tables are older than their ledger.
func (s *Server) checkLastRows(ctx context.Context, name string, l *ledger.Ledger, wanted span.Span) error {
	if prover, ok := s.db.(db.Prover); ok && edits.In(l.Layout) {
		problem, err := prover.FindStale(ctx, name)
		if problem != "" {
			return ledger.Refusef("%s, as after a restore of tables that are older than their ledger: restore both from one moment. "+
				"If the rows were removed on purpose, run `weir verify --accept-counts`", problem)
		}
		return err
	}
	if l.Constraints.NoBlockIndex {
		s.log.InfoContext(ctx, "not checking that the tables have their last rows, since they have no block index", "schema", name)
		return nil
	}
	// A reorg or a repair may remove a block meanwhile, but hardly the same one twice.
	var lacks string
	for {
		again, err := s.findLacking(ctx, name, l, wanted)
		if err != nil || again == "" {
			return err
		}
		if again == lacks {
			return ledger.Refusef("%s, as after a restore of tables that are older than their ledger: restore both from one moment, or "+
				"run `weir verify --repair --damaged-only`. If the rows were removed on purpose, or the block is not final yet, give --skip-row-check", lacks)
		}
		if l, err = s.db.Read(ctx, name); err != nil {
			return err
		}
		lacks = again
	}
}

func (s *Server) findLacking(ctx context.Context, name string, l *ledger.Ledger, wanted span.Span) (string, error) {
	for _, r := range l.Ranges {
		if len(r.Stretches) == 0 || r.Next < wanted.Start || r.Start >= wanted.Stop {
			continue
		}
		if last := r.Stretches[len(r.Stretches)-1]; last.Checksums {
			if lacks, err := s.lastRowsLack(ctx, name, l, last); err != nil || lacks != "" {
				return lacks, err
			}
		}
	}
	return "", nil
}

func (s *Server) lastRowsLack(ctx context.Context, name string, l *ledger.Ledger, stretch ledger.Stretch) (string, error) {
	version := l.Versions[stretch.Version-1]
	var rows []checksum.Row
	err := db.Checksums{Database: s.db, Schema: name}.Last(ctx, stretch.Span, lookBack, func(row checksum.Row) {
		if row.Counts(checksum.Tag(version.Fingerprint)) {
			rows = append(rows, row)
		}
	})
	skipped, expiringErr := db.Expiring(ctx, s.db, name, l.Layout)
	if err = errors.Join(err, expiringErr); err != nil {
		return "", err
	}
	if len(rows) == 0 || rows[0].Stop != stretch.Stop {
		return fmt.Sprintf("table %s lacks block %d", schema.ChecksumsTable, stretch.Stop-1), nil
	}
	for i, table := range version.Layout.Tables {
		last := slices.IndexFunc(rows, func(row checksum.Row) bool { return row.Sums.Of(i).Rows > 0 })
		if last < 0 || slices.Contains(skipped, table.Name) {
			continue
		}
		block, written := rows[last].Block(), rows[last].Sums.Of(i).Rows
		stored, err := s.number(ctx, `count(*)`, name, table, span.Only(block))
		if err != nil {
			return "", err
		}
		if stored < written {
			return fmt.Sprintf("table %s has %d of the %d rows of block %d", table.Name, stored, written, block), nil
		}
	}
	return "", nil
}

// number selects an aggregate of a table's rows in some blocks.
func (s *Server) number(ctx context.Context, aggregate, name string, table schema.Table, blocks span.Span) (n uint64, err error) {
	query := fmt.Sprintf(`SELECT concat(coalesce(%s, 0), '') FROM %s WHERE %s >= %d AND %[3]s < %[5]d`,
		aggregate, s.db.Dialect().Qualified(name, table), table.BlockColumn(), blocks.Start, blocks.Stop)
	err = s.db.Query(ctx, query, func(text string) { n, _ = strconv.ParseUint(text, 10, 64) }) // Only damage gives no number.
	return n, err
}

// countRows adds up what _blocks_ says of the blocks held.
func (s *Server) countRows(ctx context.Context, name string, l *ledger.Ledger) (total uint64, err error) {
	for _, blocks := range l.Held() {
		rows, err := s.number(ctx, `sum(row_count)`, name, l.Layout.Tables[0], blocks)
		if err != nil {
			return 0, err
		}
		total += rows
	}
	return total, nil
}

// cutChecksums returns the rows that replace those which reach into some holes, or across them. The blocks just below a hole may
// have no rows, and rely on a row further up to say so: below has one for them. A row above a hole must no longer speak for it.
func (s *Server) cutChecksums(ctx context.Context, name string, holes span.Set) (below, above []checksum.Row, _ error) {
	l, err := s.db.Read(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	for _, hole := range holes {
		row, err := s.rowAcross(ctx, name, l, hole.Start)
		if err != nil {
			return nil, nil, err
		}
		if !row.Empty() {
			below = append(below, checksum.Row{Span: span.Span{Start: row.Start, Stop: hole.Start}, Layout: row.Layout})
		}
		if row, err = s.rowAcross(ctx, name, l, hole.Stop); err != nil {
			return nil, nil, err
		}
		if !row.Empty() && !holes.Contains(row.Block()) {
			row.Start = hole.Stop
			above = append(above, row)
		}
	}
	return below, above, nil
}

// rowAcross returns the row of checksums that speaks both for a block and for the one before, or an empty one.
func (s *Server) rowAcross(ctx context.Context, name string, l *ledger.Ledger, block uint64) (row checksum.Row, err error) {
	before := l.Stretches(span.Union(span.Span{Start: max(block, 1) - 1, Stop: block}))
	if len(before) == 0 || !before[0].Checksums {
		return row, nil
	}
	tag := checksum.Tag(l.Versions[before[0].Version-1].Fingerprint)
	err = db.Checksums{Database: s.db, Schema: name}.First(ctx, span.Span{Start: block - 1, Stop: l.Held().Hull().Stop}, func(found checksum.Row) {
		if row.Empty() && found.Counts(tag) {
			row = found
		}
	})
	if row.Start >= block || row.Stop <= block {
		return checksum.Row{}, err
	}
	return row, err
}
