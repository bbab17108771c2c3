package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
)

type fault struct {
	name   string
	strike func(*rig)
}

var faults = []fault{
	{"an extractor is killed", (*rig).killExtractor},
	{"a loader is killed", func(r *rig) { r.pick().loader.Restart() }},
	{"a loader is killed in mid-commit", (*rig).killLoaderInCommit},
	{"the database is killed", (*rig).killDatabase},
	{"the database is cut off before a commit", func(r *rig) { r.atCommit(r.live.toDatabase.cut, nil) }},
	{"the database is cut off after a commit", func(r *rig) { r.atCommit(nil, r.live.toDatabase.cut) }},
	{"the loader is cut off before a commit", func(r *rig) { r.atCommit(r.live.toLoader.cut, nil) }},
	{"the loader is cut off after a commit", func(r *rig) { r.atCommit(nil, r.live.toLoader.cut) }},
	{"the chain reorgs", (*rig).reorg},
	{"the disk is full", (*rig).fillDisk},
	{"a segment is torn", func(r *rig) { r.damageSegment(func(b []byte, at int) []byte { return b[:at] }) }},
	{"a segment has a flipped bit", func(r *rig) { r.damageSegment(func(b []byte, at int) []byte { b[at] ^= 4; return b }) }},
	{"a spool is deleted", (*rig).loseSpool},
	{"a spool is older than the database", (*rig).rewindSpool},
	{"the database is restored", (*rig).restoreDatabase},
	{"a stalled writer wakes up", (*rig).stallWriter},
}

func (r *rig) killExtractor() {
	w := r.pick()
	w.Kill()
	if r.random.IntN(2) == 0 {
		r.reorg()
	}
	r.start(w)
}

func (r *rig) killDatabase() {
	r.server.Kill()
	r.keepBusy()
	require.NoError(r.t, r.server.Start())
	r.tendDoubt()
}

// atCommit runs an action as the live extractor's loader commits: before the database hears of it, or before the loader hears back.
func (r *rig) atCommit(before, after func()) {
	t := r.commitTrap()
	t.before, t.after = before, after
	r.live.toDatabase.trap.Store(t)
	r.until("a commit is under way", t.sprung.Load)
}

func (r *rig) commitTrap() *trap {
	record := []byte(`"last_segment"`) // ClickHouse writes it last.
	switch {
	case r.views:
		intent := []byte(`"intent"`)
		return []*trap{{marker: intent}, {marker: []byte("`fills` (")}, {marker: []byte("`fees` (")}, {marker: record, unless: intent}}[r.random.IntN(4)]
	case harness.IsClickHouse(r.dsn):
		return &trap{marker: record}
	}
	return &trap{marker: []byte("commit\x00")}
}

func (r *rig) killLoaderInCommit() {
	r.atCommit(r.live.loader.Kill, nil)
	r.live.loader.Restart()
}

func (r *rig) reorg() {
	depth := 1 + r.random.Uint64N(10)
	r.chain.Reorg(min(depth, r.chain.Head()-r.chain.Final()), depth+r.random.Uint64N(2))
}

// fillDisk points the files that the spool will write next at /dev/full, where the kernel answers ENOSPC.
func (r *rig) fillDisk() {
	w, release := r.live, r.backlog() // The files that wait show which names come next.
	paths := w.segments()
	var last int
	_, err := fmt.Sscanf(filepath.Base(paths[len(paths)-1]), "%d", &last)
	require.NoError(r.t, err)
	links := []string{filepath.Join(w.spool(), "ledger.weirside.tmp")}
	for next := range 200 {
		links = append(links, filepath.Join(w.spool(), fmt.Sprintf("%016d.weirseg.tmp", last+1+next)))
	}
	for _, path := range links {
		_ = os.Symlink("/dev/full", path) // One of them may be the open segment.
	}
	logged := len(w.Stderr())
	release()
	r.until("the disk is full", func() bool { return strings.Contains(w.Stderr()[logged:], "the disk is full") })
	for _, path := range links {
		if target, _ := os.Readlink(path); target != "" {
			_ = os.Remove(path) // The extractor may have been first.
		}
	}
}

// backlog keeps the live extractor from its loader until segments, and perhaps a reorg, wait in its spool.
func (r *rig) backlog() (release func()) {
	r.catchUp()
	r.live.toLoader.setDown(true)
	r.chain.Push(2)
	r.until("segments are spooled", func() bool { return len(r.live.segments()) >= 2 })
	if r.random.IntN(2) == 0 {
		r.reorg()
	}
	r.chain.Push(2)
	r.until("segments are spooled", func() bool { return len(r.live.segments()) >= 4 })
	return func() { r.live.toLoader.setDown(false) }
}

func (r *rig) damageSegment(damage func(content []byte, at int) []byte) {
	defer r.backlog()()
	paths := r.live.segments()
	path := paths[r.random.IntN(len(paths))]
	content, err := os.ReadFile(path)
	require.NoError(r.t, err)
	require.NoError(r.t, os.WriteFile(path, damage(content, r.random.IntN(len(content))), 0o600))
	if r.random.IntN(2) == 0 {
		r.live.Kill()
		r.start(r.live)
	}
}

func (r *rig) loseSpool() {
	w := r.pick()
	w.Kill()
	r.deleteSpool(w)
	r.start(w)
}

func (r *rig) rewindSpool() {
	w := r.live
	if w.oldSpool == "" {
		release := r.backlog()
		w.Kill()
		w.oldSpool = r.t.TempDir()
		require.NoError(r.t, os.CopyFS(w.oldSpool, os.DirFS(w.spool())))
		release()
		r.start(w)
		r.catchUp()
	}
	w.Kill()
	require.NoError(r.t, os.RemoveAll(w.spool()))
	require.NoError(r.t, os.CopyFS(w.spool(), os.DirFS(w.oldSpool)))
	r.start(w)
}

// restoreDatabase goes back to a copy that was taken in mid-load, some faults ago.
func (r *rig) restoreDatabase() {
	if r.snapshot == nil {
		r.takeSnapshot()
	}
	r.check() // A restore would hide what earlier faults have done.
	if r.random.IntN(2) == 0 {
		defer r.backlog()()
	}
	r.keepBusy()
	require.NoError(r.t, r.server.Restore(*r.snapshot))
	require.NoError(r.t, r.snapshot.Remove())
	r.snapshot = nil
	r.tendDoubt()
}

func (r *rig) takeSnapshot() {
	snapshot, err := r.server.Snapshot()
	require.NoError(r.t, err)
	r.snapshot = &snapshot
}

// stallWriter freezes a commit on its way to the database, lets another extractor take over and move on, and then lets the commit go.
func (r *rig) stallWriter() {
	r.catchUp()
	stalled, wake := make(chan struct{}), make(chan struct{})
	t := r.commitTrap()
	if !r.views && r.random.IntN(2) == 0 {
		t.marker = []byte(r.table) // In the midst of its rows.
	}
	t.before = func() { close(stalled); <-wake }
	former := *r.live
	former.toDatabase.trap.Store(t)
	r.until("a commit has stalled", func() bool {
		select {
		case <-stalled:
			return true
		default:
			return false
		}
	})

	r.live = &writer{route: r.backfill.route, spoolRoot: r.t.TempDir(), blocks: former.blocks}
	r.start(r.live)
	r.live.Logs("streaming")
	r.reorg()
	r.catchUp()
	close(wake)
	require.Contains(r.t, former.Fails(), "fenced")
	r.live.Kill()
	r.live.route = former.route
	r.start(r.live)
}
