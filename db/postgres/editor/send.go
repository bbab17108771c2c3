package editor

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/edits"
)

const (
	// Fewer rows than minSet go faster one by one.
	minSet = 8
	// maxSet bounds the arrays of one statement.
	maxSet = 4000
	// pipelineSize is how much is sent before the answers are read.
	pipelineSize = 1 << 20
	// A statement is prepared once it has been sent so often.
	prepareAfter = 4
)

var binaryFormat = []int16{pgtype.BinaryFormatCode}

// failure is an error of the server's, with the edits or the command that it answers.
type failure struct {
	run  *run
	rows []row
	err  error
}

func (f *failure) Error() string { return f.err.Error() }
func (f *failure) Unwrap() error { return f.err }

// together reports whether the statement stood for anything but one edit as it came.
func (f *failure) together() bool { return len(f.rows) > 1 || f.run.folded || f.run.binary }

// sender writes runs, and waits for answers only when it must.
type sender struct {
	conn *pgconn.PgConn

	// Prepared statements end with the transaction's work, so that a pooler can hand the session on.
	statements map[statementKey]*statement

	pipeline pgconn.Batch
	queued   []failure
	size     int

	values, arrays [][]byte
}

type statementKey struct {
	*shape
	operation edits.Operation
	form
}

type statement struct {
	sql, name string
	sent      int
}

func newSender(conn *pgconn.PgConn) *sender {
	return &sender{conn: conn, statements: map[statementKey]*statement{}}
}

func (s *sender) send(ctx context.Context, runs []*run) error {
	for _, r := range runs {
		if err := s.sendRun(ctx, r); err != nil {
			return err
		}
	}
	return s.drain(ctx)
}

func (s *sender) sendRun(ctx context.Context, r *run) (err error) {
	switch {
	case r.shape == nil:
		s.pipeline.ExecParams(r.command, nil, nil, nil, nil)
		s.queued = append(s.queued, failure{run: r})
	case r.binary && len(r.rows) >= minSet:
		return s.copy(ctx, r)
	case r.set && len(r.rows) >= minSet:
		if r.operation != edits.Insert {
			r.sortByKey()
		}
		for rows := range slices.Chunk(r.rows, maxSet) {
			if err := s.queue(ctx, r, rows, r.operation, form{set: true, folded: r.folded}); err != nil {
				return err
			}
		}
	default:
		for i := 0; i < len(r.rows) && err == nil; i++ {
			err = s.sendOne(ctx, r, r.rows[i:i+1])
		}
	}
	return err
}

func (s *sender) sendOne(ctx context.Context, r *run, one []row) error {
	operation := r.operation
	if operation == edits.Upsert && r.table.upsertsInTwoSteps {
		if err := s.drain(ctx); err != nil {
			return err
		}
		found := s.conn.ExecParams(ctx, r.exists(), one[0].values(nil), nil, nil, nil).Read()
		if found.Err != nil {
			return &failure{r, one, found.Err}
		}
		if operation = edits.Update; len(found.Rows) == 0 {
			operation = edits.Insert
		}
	}
	return s.queue(ctx, r, one, operation, form{folded: r.folded})
}

func (s *sender) queue(ctx context.Context, r *run, rows []row, operation edits.Operation, f form) error {
	st, err := s.statement(ctx, statementKey{r.shape, operation, f})
	if err != nil {
		return err
	}
	var format []int16
	if f.set || r.binary {
		format = binaryFormat
	}
	switch {
	case f.set:
		s.pipeline.ExecParams(st.sql, s.arraysOf(r, rows), nil, format, nil)
	case st.name == "":
		s.pipeline.ExecParams(st.sql, rows[0].values(nil), nil, format, nil)
	default:
		s.values = rows[0].values(s.values)
		s.pipeline.ExecPrepared(st.name, s.values, format, nil)
	}
	s.queued = append(s.queued, failure{run: r, rows: rows})
	for _, row := range rows {
		s.size += len(row)
	}
	if s.size < pipelineSize {
		return nil
	}
	return s.drain(ctx)
}

func (s *sender) statement(ctx context.Context, key statementKey) (*statement, error) {
	st := s.statements[key]
	if st == nil {
		if len(s.statements) >= maxShapes {
			if err := s.drain(ctx); err != nil {
				return nil, err
			}
			if err := s.close(ctx); err != nil {
				return nil, err
			}
		}
		st = &statement{sql: key.statement(key.operation, key.form)}
		s.statements[key] = st
	}
	// A set is planned anew each time, for its size and the table's.
	if st.sent++; st.sent != prepareAfter || key.set {
		return st, nil
	}
	// If the statement is wrong, its earlier uses say so first, and name their edit.
	if err := s.drain(ctx); err != nil {
		return nil, err
	}
	name := "weir_" + rand.Text()
	if _, err := s.conn.Prepare(ctx, name, st.sql, nil); err != nil {
		return nil, fmt.Errorf("prepare a statement for table %s: %w", key.table.Quoted, err)
	}
	st.name = name
	return st, nil
}

// arraysOf returns a binary array of texts for each slot.
func (s *sender) arraysOf(r *run, rows []row) [][]byte {
	s.arrays = slices.Grow(s.arrays[:0], len(r.slots))[:len(r.slots)]
	for i := range s.arrays {
		const dimensions, hasNull, lowerBound = 1, 1, 1
		s.arrays[i] = s.arrays[i][:0]
		for _, word := range [...]uint32{dimensions, hasNull, pgtype.TextOID, uint32(len(rows)), lowerBound} {
			s.arrays[i] = bigEndian.AppendUint32(s.arrays[i], word)
		}
	}
	for _, row := range rows {
		s.values = row.values(s.values)
		for i, value := range s.values {
			s.arrays[i] = appendValue(s.arrays[i], value)
		}
	}
	return s.arrays
}

// drain sends what is queued, and reads the answers.
func (s *sender) drain(ctx context.Context) error {
	if len(s.queued) == 0 {
		return nil
	}
	answers, done := s.conn.ExecBatch(ctx, &s.pipeline), 0
	for answers.NextResult() {
		if _, err := answers.ResultReader().Close(); err == nil {
			done++
		}
	}
	failed := s.queued[min(done, len(s.queued)-1)]
	s.pipeline, s.queued, s.size = pgconn.Batch{}, s.queued[:0], 0
	if failed.err = answers.Close(); failed.err != nil {
		return &failed
	}
	return nil
}

func (s *sender) copy(ctx context.Context, r *run) error {
	if err := s.drain(ctx); err != nil {
		return err
	}
	data := io.MultiReader(strings.NewReader(codec.CopyHeader), &copyReader{rows: r.rows, width: len(r.slots)}, strings.NewReader(codec.CopyTrailer))
	if _, err := s.conn.CopyFrom(ctx, data, fmt.Sprintf("COPY %s (%s) FROM STDIN (FORMAT binary)", r.table.Quoted, r.columns())); err != nil {
		return &failure{r, r.rows, err}
	}
	return nil
}

// close forgets the statements, also in a transaction that has failed.
func (s *sender) close(ctx context.Context) error {
	defer clear(s.statements)
	for _, st := range s.statements {
		if st.name == "" {
			continue
		}
		if err := s.conn.Deallocate(ctx, st.name); err != nil {
			return fmt.Errorf("close a prepared statement: %w", err)
		}
	}
	return nil
}
