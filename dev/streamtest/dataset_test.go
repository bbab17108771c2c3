package streamtest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/spkg"
)

func TestMain(m *testing.M) { testdb.Main(m) }

const notesProto = `syntax = "proto3"; package test;
message Notes { repeated Note notes = 1; }
message Note { string label = 1; }`

// notes is a Notes message with one note, which names its block and fork.
func notes(number uint64, fork int) []byte {
	note := protowire.AppendBytes([]byte{1<<3 | 2}, label(number, fork))
	return protowire.AppendBytes([]byte{1<<3 | 2}, note)
}

// dataset is a server of notes, and an empty database for them.
type dataset struct {
	*scripted.Server
	t        *testing.T
	dsn, pkg string
}

func newDataset(t *testing.T, o scripted.Options) *dataset {
	t.Helper()
	t.Parallel()
	source := protocompile.SourceAccessorFromMap(map[string]string{"notes.proto": notesProto})
	files, err := (&protocompile.Compiler{Resolver: &protocompile.SourceResolver{Accessor: source}}).Compile(t.Context(), "notes.proto")
	require.NoError(t, err)
	if o.Payload == nil {
		o.Payload = notes
	}
	return &dataset{Server: scripted.Start(t, o), t: t, dsn: testdb.Postgres(t), pkg: scripted.WritePackage(t, files[0].Messages().Get(0), o.First)}
}

// editPackage changes the package's file.
func (d *dataset) editPackage(edit func(*pbsubstreams.Package)) {
	d.t.Helper()
	p, err := spkg.Load(d.t.Context(), d.pkg)
	require.NoError(d.t, err)
	edit(p.Proto())
	require.NoError(d.t, scripted.SavePackage(d.pkg, p.Proto()))
}

// addStore has the module read a store.
func (d *dataset) addStore(initialBlock uint64) {
	d.editPackage(func(p *pbsubstreams.Package) {
		read := &pbsubstreams.Module_Input_Store_{Store: &pbsubstreams.Module_Input_Store{ModuleName: storeName}}
		output := p.GetModules().GetModules()[0]
		output.Inputs = append(output.Inputs, &pbsubstreams.Module_Input{Input: read})
		p.Modules.Modules = append(p.Modules.Modules, store(initialBlock))
	})
}

// held is the ledger's ranges, each as its first block and the one after the last that it holds.
func (d *dataset) held() (ranges []string) {
	rows, _ := harness.TryQuery(d.t.Context(), d.dsn, "SELECT start_block, next_block FROM _weir_ranges_ ORDER BY 1")
	for _, row := range rows {
		ranges = append(ranges, strings.Join(row, ".."))
	}
	return ranges
}

func (d *dataset) sink(args ...string) []string {
	return append([]string{"sink", d.pkg, "-e", d.Endpoint(), "--dsn", d.dsn}, args...)
}

func (d *dataset) extractor(l *harness.Loader, args ...string) []string {
	return append([]string{"extractor", d.pkg, "-e", d.Endpoint(), "--loader", l.Addr}, args...)
}

// stored returns each note, after the hash that _blocks_ has for its block.
func (d *dataset) stored() (labels []string) {
	rows, _ := harness.TryQuery(d.t.Context(), d.dsn, "SELECT hash, label FROM _blocks_ FULL JOIN note ON number = _block_number_ ORDER BY number")
	for _, row := range rows {
		labels = append(labels, strings.Join(row, " "))
	}
	return labels
}

func (d *dataset) canonical(first, last uint64) (labels []string) {
	for n := first; n <= last; n++ {
		fork := d.Canonical(n).Fork
		labels = append(labels, fmt.Sprintf("%s %s", hashOf(n, fork), label(n, fork)))
	}
	return labels
}

// awaitChain waits until p has stored the canonical block last, and requires the canonical chain up to it.
func (d *dataset) awaitChain(p *harness.Process, first, last uint64) {
	d.t.Helper()
	want := d.canonical(first, last)
	p.Until("the block is stored", func() bool { return slices.Contains(d.stored(), want[len(want)-1]) })
	require.Equal(d.t, want, d.stored())
}

// holdAt returns a wait that ends once the extractor has taken every block below
// number, which it shows by asking for the rest. It is then kept waiting.
func (d *dataset) holdAt(number uint64) (wait func(*harness.Process)) {
	d.FailAt(number, errUnavailable)
	d.StallAt(number)
	return func(p *harness.Process) {
		d.t.Helper()
		p.Until("it asks for the rest", func() bool {
			return slices.ContainsFunc(d.Requests(), func(r scripted.Request) bool { return r.From == number })
		})
	}
}

// sealed counts the blocks, from 0, that are in p's spool or in the database.
func (d *dataset) sealed(p *harness.Process) (blocks uint64) {
	for _, e := range spooled(d.t, p) {
		blocks = e.Header.GetTo().GetNextBlock()
	}
	return max(blocks, uint64(len(d.stored())))
}

// spooled returns the sealed segments of a process's spool, read from a copy.
func spooled(t *testing.T, p *harness.Process) []segment.Entry {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(p.Dir(), "localdata/spool/*/*.weirseg"))
	require.NoError(t, err)
	dir := t.TempDir()
	for _, file := range files {
		if err := os.Link(file, filepath.Join(dir, filepath.Base(file))); !os.IsNotExist(err) { // or shipped meanwhile
			require.NoError(t, err)
		}
	}
	spool, err := segment.OpenSpool(dir, segment.SpoolOptions{})
	require.NoError(t, err)
	defer spool.Close()
	return spool.Entries()
}
