package ledger

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/span"
)

func TestRepairClaimsGapsAndTakesNothingPending(t *testing.T) {
	s := newStore()
	shard := s.load(t, "a", blocks(0, 100), 30, 0)
	s.load(t, "b", blocks(120, 130), 130, 0)
	repair := func(owner string, damaged span.Set) error {
		return s.update(func(l *Ledger) error { return l.Repair(owner, damaged) })
	}

	damaged := span.Set{blocks(29, 121)}
	require.ErrorContains(t, repair("r", damaged), "(a) has yet to load blocks 30-99")
	require.Equal(t, shard, s.Ranges[0])

	free := s.Repairable(damaged, false)
	require.Equal(t, span.Set{blocks(29, 30), blocks(100, 121)}, free)
	require.NoError(t, repair("r", free))
	for block, owner := range map[uint64]string{29: "r", 30: "a", 100: "r", 120: "r", 121: ""} {
		r, _ := s.RangeAt(block)
		require.Equal(t, owner, r.Owner, "block %d", block)
	}

	require.Empty(t, s.Repairable(damaged, false))
	require.Equal(t, free, s.Repairable(damaged, true))
	require.ErrorContains(t, repair("other", free), "(r) has yet to load")
	require.NoError(t, repair("r", free), "an interrupted repair goes on")
}
