package segment

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
)

func randomChunks(rng *rand.Rand) []rows {
	var chunks []rows
	for range rng.IntN(20) {
		var data []byte
		alphabet := 1 + 255*rng.IntN(2) // compressible, or not
		for range rng.IntN(500) {
			data = append(data, byte(rng.IntN(alphabet)))
		}
		chunks = append(chunks, rows{rng.IntN(3), rng.IntN(1000), string(data)})
	}
	return chunks
}

func TestSpoolMatchesAModel(t *testing.T) {
	type modelled struct {
		id     string
		chunks []rows
	}
	for seed := range uint64(10) {
		rng, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		reopen := func() *Spool {
			return openUnsynced(t, dir, SpoolOptions{Compression: segmentv1.Compression(rng.IntN(2))})
		}
		s, model := reopen(), []modelled{}
		for step := range 60 {
			switch op := rng.IntN(10); {
			case op < 4:
				chunks := randomChunks(rng)
				seal(t, s, step, chunks...)
				model = append(model, modelled{header(step).GetId(), chunks})
			case op < 7 && len(model) > 0:
				i := rng.IntN(len(model)) * rng.IntN(2)
				entry := s.Entries()[i]
				require.NoError(t, s.Remove(entry, entry))
				model = slices.Delete(model, i, i+1)
			default:
				w, err := s.Create()
				require.NoError(t, err)
				require.NoError(t, w.WriteChunk(0, 1, []byte("never sealed")))
				if op == 9 {
					require.NoError(t, s.Close())
					s = reopen()
				} else {
					w.Abort()
				}
			}

			require.Equal(t, len(model), s.Len(), "seed %d step %d", seed, step)
			var onDisk int64
			for _, name := range names(t, dir) {
				onDisk += int64(len(readBytes(t, filepath.Join(dir, name))))
			}
			require.Equal(t, onDisk, s.Size())
			for i, e := range s.Entries() {
				chunks, err := read(s, e)
				require.NoError(t, err)
				require.Equal(t, model[i], modelled{e.Header.GetId(), chunks}, "seed %d step %d", seed, step)
			}
		}
		require.NoError(t, s.Close())
	}
}

func TestProducerAndShipperShareABudget(t *testing.T) {
	const segments, budget, largest = 300, 5000, 1100
	s := openUnsynced(t, t.TempDir(), SpoolOptions{MaxSize: budget})
	defer s.Close()
	content := func(n int) rows { return rows{0, n, fmt.Sprintf("%1000d", n)} }
	group, ctx := errgroup.WithContext(t.Context())
	group.Go(func() error {
		for n := range segments {
			if err := s.WaitForRoom(ctx); err != nil {
				return err
			}
			if _, err := trySeal(s, n, content(n)); err != nil {
				return err
			}
			assert.Less(t, s.Size(), int64(budget+largest))
		}
		return nil
	})
	for n := range segments {
		oldest, err := s.Oldest(ctx, 1)
		require.NoError(t, err)
		chunks, err := read(s, oldest[0])
		require.NoError(t, err)
		require.Equal(t, []rows{content(n)}, chunks)
		require.NoError(t, s.Remove(oldest...))
	}
	require.NoError(t, group.Wait())
	assert.Zero(t, s.Size())
}

func TestWaitsEndWithRoomContextOrClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir(), SpoolOptions{MaxSize: 100})
		waiting := func(wait func() error) <-chan error {
			done := make(chan error, 1)
			go func() { done <- wait() }()
			synctest.Wait()
			require.Empty(t, done)
			return done
		}
		w, err := s.Create()
		require.NoError(t, err)
		require.NoError(t, w.WriteChunk(0, 1, make([]byte, 100)))
		require.True(t, s.Full(), "the open segment counts")

		ctx, cancel := context.WithCancel(t.Context())
		done := waiting(func() error { return s.WaitForRoom(ctx) })
		cancel()
		require.ErrorIs(t, <-done, context.Canceled)

		done = waiting(func() error { return s.WaitForRoom(t.Context()) })
		s.SetMaxSize(s.MaxSize() * 2)
		require.NoError(t, <-done)

		s.SetMaxSize(1)
		done = waiting(func() error { return s.WaitForRoom(t.Context()) })
		w.Abort()
		require.NoError(t, <-done)

		done = waiting(func() error { _, err := s.Oldest(t.Context(), 1); return err })
		require.NoError(t, s.Close())
		require.ErrorIs(t, <-done, ErrClosed)
	})
}

func TestCallsOutOfOrderAreRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, SpoolOptions{})
	_, err := OpenSpool(dir, SpoolOptions{})
	require.ErrorIs(t, err, ErrLocked)
	require.ErrorContains(t, err, dir)

	w, err := s.Create()
	require.NoError(t, err)
	_, err = s.Create()
	require.ErrorContains(t, err, "already has an open segment")
	require.Error(t, w.WriteChunk(-1, 1, nil))
	entry, err := w.Seal(header(0))
	require.NoError(t, err)
	require.ErrorIs(t, w.WriteChunk(0, 1, nil), ErrClosed)
	w.Abort()

	w, err = s.Create()
	require.NoError(t, err)
	require.NoError(t, s.Close())
	_, err = w.Seal(header(1))
	require.ErrorIs(t, err, ErrClosed)
	require.ErrorIs(t, s.Remove(entry), ErrClosed)
	require.ErrorIs(t, s.WriteFile("owner", nil, true), ErrClosed)
	assert.Equal(t, []string{"segment-0"}, ids(open(t, dir, SpoolOptions{})))
}

func TestFilesArePrivate(t *testing.T) {
	top := filepath.Join(t.TempDir(), "new")
	s := open(t, filepath.Join(top, "spool"), SpoolOptions{})
	seal(t, s, 0)
	require.NoError(t, s.WriteFile("owner", []byte("me"), true))
	var modes []string
	require.NoError(t, filepath.Walk(top, func(_ string, info fs.FileInfo, err error) error {
		modes = append(modes, info.Mode().String())
		return err
	}))
	assert.Equal(t, []string{"drwx------", "drwx------", "-rw-------", "-rw-------", "-rw-------"}, modes)
}

func TestSideFiles(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, SpoolOptions{})
	_, err := s.ReadFile("owner")
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.Error(t, s.WriteFile("../owner", nil, false))
	for _, content := range []string{"a longer content", "", "short"} {
		require.NoError(t, s.WriteFile("owner", []byte(content), false))
		got, err := s.ReadFile("owner")
		require.NoError(t, err)
		require.Equal(t, content, string(got))
	}

	path := filepath.Join(dir, "owner.weirside")
	for how, broken := range everyDamage(readBytes(t, path)) {
		require.NoError(t, os.WriteFile(path, broken, 0o600))
		_, err := s.ReadFile("owner")
		require.ErrorIs(t, err, ErrDamaged, how)
	}
}

func TestRecoveryKeepsNoChunkLists(t *testing.T) {
	const segments = 2000
	dir := t.TempDir()
	s := openUnsynced(t, dir, SpoolOptions{})
	first := seal(t, s, 0, slices.Repeat([]rows{{0, 1, "x"}}, 200)...)
	require.NoError(t, s.Close())
	for n := range uint64(segments - 1) {
		require.NoError(t, os.Link(s.segmentPath(first.Sequence), s.segmentPath(n+2)))
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	s = open(t, dir, SpoolOptions{})
	each := (heap() - before) / segments
	t.Logf("%d bytes for each segment", each)
	assert.Less(t, each, int64(1024))
	assert.Equal(t, segments, s.Len())
}

func TestChunksGoThroughReusedBuffers(t *testing.T) {
	s := open(t, t.TempDir(), SpoolOptions{Compression: compressed})
	data := []byte(strings.Repeat("a row that repeats ", 10_000))
	w, err := s.Create()
	require.NoError(t, err)
	assert.LessOrEqual(t, testing.AllocsPerRun(20, func() { err = w.WriteChunk(0, 1, data) }), 2.0, "its entry in the footer")
	require.NoError(t, err)
	e, err := w.Seal(header(0))
	require.NoError(t, err)
	assert.Less(t, e.Size, int64(len(data)))

	r, err := s.Open(e)
	require.NoError(t, err)
	defer r.Close()
	var stored, unpacked []byte
	assert.Zero(t, testing.AllocsPerRun(20, func() {
		if stored, err = r.ReadChunk(r.Chunks()[0], stored); err == nil {
			unpacked, err = Unpack(r.Chunks()[0], stored, unpacked)
		}
	}))
	require.NoError(t, err)
	assert.Equal(t, data, unpacked)
}

func TestOneRowOfHundredsOfMegabytes(t *testing.T) {
	const size = 300 << 20
	s := open(t, t.TempDir(), SpoolOptions{Compression: compressed})
	w, err := s.Create()
	require.NoError(t, err)
	row := make([]byte, MaxChunkSize+1) // untouched, so it takes no memory
	require.ErrorContains(t, w.WriteChunk(0, 1, row), "over the limit")
	row[size-1] = 7
	require.NoError(t, w.WriteChunk(0, 1, row[:size]))
	assert.LessOrEqual(t, cap(s.packer.buf), maxKeptBuffer)
	e, err := w.Seal(header(0))
	require.NoError(t, err)

	r, err := s.Open(e)
	require.NoError(t, err)
	defer r.Close()
	stored, err := r.ReadChunk(r.Chunks()[0], nil)
	require.NoError(t, err)
	got, err := Unpack(r.Chunks()[0], stored, nil)
	require.NoError(t, err)
	assert.True(t, string(row[:size]) == string(got))
}
