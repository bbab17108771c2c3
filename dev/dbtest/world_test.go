package dbtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// world is one case's schema, which does not exist yet, and a process that is connected to its server.
type world struct {
	*testing.T
	backend
	// ctx ends a call that hangs.
	ctx         context.Context
	dsn, schema string
	db          database
	module      *module
	// kept is the rows of a user that must stay.
	kept []string
}

func newWorld(t *testing.T, b backend, dsn string, m *module) *world {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	w := &world{T: t, backend: b, ctx: ctx, dsn: dsn, module: m}
	w.useSchema("s_" + strings.ToLower(rand.Text()))
	w.db = w.process(dsn)
	return w
}

func (w *world) useSchema(name string) {
	w.schema = name
	w.Cleanup(func() {
		_, err := w.query(context.WithoutCancel(w.ctx), w.dsn, strings.ReplaceAll(w.dropSchema, "@", w.quote(name)))
		assert.NoError(w, err)
	})
}

// beside returns a world with another schema on the same server.
func (w *world) beside() *world { return newWorld(w.T, w.backend, w.dsn, w.module) }

// run runs a part of a case in a world of its own.
func (w *world) run(name string, test func(*world)) {
	w.Run(name, func(t *testing.T) { test(newWorld(t, w.backend, w.dsn, w.module)) })
}

// onOwnServer returns a world whose server may be killed.
func (w *world) onOwnServer() (*world, *testdb.Server) {
	server := testdb.New(w.T, w.start, testdb.Options{NoSync: true})
	return newWorld(w.T, w.backend, server.Database(w.T), w.module), server
}

// process connects as another loader would, and shares nothing with the others.
func (w *world) process(dsn string) database {
	w.Helper()
	db, err := w.connect(w.ctx, dsn)
	require.NoError(w, err)
	w.Cleanup(db.Close)
	return db
}

func (w *world) quote(name string) string { return `"` + w.escape.Replace(name) + `"` }

// sql runs a statement as a user, with the schema for each @. It returns the rows sorted, with spaces between their values.
func (w *world) sql(statement string) []string {
	w.Helper()
	lines, err := w.trySQL(statement)
	require.NoError(w, err, statement)
	return lines
}

func (w *world) trySQL(statement string) (lines []string, err error) {
	rows, err := w.query(w.ctx, w.dsn, strings.ReplaceAll(statement, "@", w.quote(w.schema)))
	for _, row := range rows {
		lines = append(lines, strings.Join(row, " "))
	}
	slices.Sort(lines)
	return lines, err
}

func (w *world) makeSchema() { w.sql(w.createSchema) }

func (w *world) schemaExists() bool {
	return slices.Contains(w.sql(`SELECT schema_name FROM information_schema.schemata`), w.schema)
}

func (w *world) tables() []string {
	return w.sql(`SELECT table_name FROM information_schema.tables WHERE table_schema = '` + w.schema + `'`)
}

// insert adds a row to items as a user, and returns it.
func (w *world) insert(block uint64) string {
	w.Helper()
	w.sql(fmt.Sprintf(w.insertItem, block))
	return fmt.Sprint(block, " theirs")
}

// keep inserts rows that requireHolds then expects to stay.
func (w *world) keep(blocks ...uint64) {
	w.Helper()
	for _, block := range blocks {
		w.kept = append(w.kept, w.insert(block))
	}
}

// stretch is the blocks from start up to stop, of one fork.
type stretch struct {
	start, stop uint64
	fork        int
}

const everyRow = `SELECT number, hash FROM @._blocks_ UNION ALL SELECT _block_number_, label FROM @.items`

// rowsOf is what everyRow must give for some blocks.
func rowsOf(chain ...stretch) (lines []string) {
	for _, s := range chain {
		for block := s.start; block < s.stop; block++ {
			for _, text := range append(labelsOf(block, s.fork), hashOf(block, s.fork)) {
				lines = append(lines, fmt.Sprint(block, " ", text))
			}
		}
	}
	return lines
}

// requireHolds requires that the ledger holds exactly these blocks, and a plain SELECT gives exactly their rows.
func (w *world) requireHolds(chain ...stretch) {
	w.Helper()
	w.requireRecorded(chain...)
	require.Equal(w, slices.Sorted(slices.Values(append(rowsOf(chain...), w.kept...))), w.sql(everyRow), "the rows")
}

func (w *world) requireRecorded(chain ...stretch) {
	w.Helper()
	var held span.Set
	for _, s := range chain {
		held = held.Plus(span.Span{Start: s.start, Stop: s.stop})
	}
	require.Equal(w, fmt.Sprint(held), fmt.Sprint(w.read().Held()), "the blocks in the ledger")
}

func (w *world) read() *ledger.Ledger {
	w.Helper()
	l, err := w.db.Read(w.ctx, w.schema)
	require.NoError(w, err)
	return l
}

// open is the update that makes the dataset, or takes on the module's additions.
func (w *world) open(l *ledger.Ledger) error {
	return l.Open(ledger.Dataset{
		ID: "dataset", Module: ledger.Module{Name: "out", Hash: "1"}, Message: "test.Out", Layout: w.module.layout, LayoutRules: schema.Rules,
	}, true)
}

func (w *world) tryUpdate(update func(*ledger.Ledger) error) error {
	_, err := w.db.Update(w.ctx, w.schema, update)
	return err
}

func (w *world) update(update func(*ledger.Ledger) error) (l *ledger.Ledger) {
	w.Helper()
	w.insist(func() (err error) {
		l, err = w.db.Update(w.ctx, w.schema, update)
		return err
	})
	return l
}

// insist requires a call to succeed, and repeats it as the contract allows, since a busy machine can make a server time out.
func (w *world) insist(call func() error) {
	w.Helper()
	err := call()
	for range 2 {
		if err == nil || isRefusal(err) || errors.Is(err, ledger.ErrStale) {
			break
		}
		w.Log("repeating a call after:", err)
		err = call()
	}
	require.NoError(w, err)
}

// begin runs a call in the background. wait returns its error, as often as it is asked.
func (w *world) begin(call func() error) (wait func() error, done <-chan struct{}) {
	var err error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err = call()
	}()
	w.Cleanup(func() { <-ended })
	return func() error { <-ended; return err }, ended
}

func isRefusal(err error) bool { return errors.As(err, &ledger.RefusalError{}) }

func (w *world) requireRefusal(err error, naming string) {
	w.Helper()
	require.ErrorContains(w, err, naming)
	require.True(w, isRefusal(err), "no refusal: %v", err)
}

// requirePassing requires an error after which a writer goes on.
func (w *world) requirePassing(err error) {
	w.Helper()
	require.Error(w, err)
	require.False(w, isRefusal(err), "a refusal: %v", err)
}
