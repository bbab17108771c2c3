package ledger

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// These rules hold for datasets that the simulation does not make. `make mutants` runs them with it.

func dataset(tables ...schema.Table) Dataset {
	return Dataset{ID: "d", LayoutRules: 2, Module: Module{Name: "m", Hash: "1"}, Layout: schema.Layout{Tables: tables}}.Begun()
}

func TestRuleAnAdoptionMakesOnlyTheTablesThatAreNew(t *testing.T) {
	theirs, ours := schema.Table{Name: "theirs", Upstream: true}, schema.Table{Name: "ours"}
	d := dataset(theirs, ours)
	d.Adoption = &Adoption{Position: final(10)}
	adopt := func(l *Ledger) error { return l.Adopt(d) }

	first, err := new(Ledger).Plan(1, adopt)
	require.NoError(t, err)
	require.True(t, first.Adopts())
	require.Contains(t, first.Layout.Tables, ours)
	require.NotContains(t, first.Layout.Tables, theirs)

	again, err := first.After.Plan(2, adopt)
	require.NoError(t, err)
	require.False(t, again.Adopts())
	require.Empty(t, again.Layout.Tables)
}

func TestRuleAdoptedEditsAreNotCutBack(t *testing.T) {
	derived, err := schema.Derive(edits.Output(), schema.Options{})
	require.NoError(t, err)
	l := &Ledger{Dataset: dataset(derived.Layout.Tables...), Ranges: records{record(0, span.Open, after(10, "a", 8))}}
	l.Adoption = &Adoption{Position: after(10, "a", 8)}
	require.ErrorContains(t, l.Claim("me", blocks(0, 20), true), "adopted blocks 8-9 are not known to be final")
}

func TestRuleAHandBackStopsEveryWriter(t *testing.T) {
	l := &Ledger{Dataset: dataset()}
	writer := Writer{DatasetID: "d", ModuleHash: "1", Layout: l.Current().Fingerprint}
	require.NoError(t, writer.Check(l.Dataset))
	l.Adoption = &Adoption{Leaving: true}
	require.ErrorIs(t, writer.Check(l.Dataset), ErrStale)
	require.ErrorContains(t, l.Open(dataset(), false), "being handed back")
}

func TestRuleADatasetIsKnownByItsID(t *testing.T) {
	l := &Ledger{Dataset: dataset()}
	require.NoError(t, l.CheckIs("d"))
	require.ErrorContains(t, l.CheckIs("e"), "another dataset")
	require.ErrorIs(t, new(Ledger).CheckIs("d"), ErrNoDataset)
}

func appending(ranges ...Range) *Ledger {
	return &Ledger{Dataset: Dataset{ID: "d", Limits: Limits{AppendOnly: "of a view"}}, Ranges: ranges}
}

func TestRuleAppendedBlocksAreNotRepaired(t *testing.T) {
	require.ErrorContains(t, appending(record(0, span.Open, final(10))).Repair("me", span.Union(blocks(2, 4))), "blocks 2-3 cannot be loaded again")
}

func TestRuleAnAppendedTailIsNeverCutBack(t *testing.T) {
	all, settled, unsettled := span.Union(blocks(0, span.Open)), appending(record(0, span.Open, final(10))), appending(record(0, span.Open, after(10, "a", 8)))
	require.True(t, settled.NextJob(all, nil, false).FinalOnly)
	require.False(t, unsettled.NextJob(all, nil, true).FinalOnly, "it goes on from its cursor")
	require.True(t, unsettled.NextJob(span.Union(blocks(0, 20)), nil, false).FinalOnly, "a range with an end takes nothing else")

	bounded := through(20, after(10, "a", 8), final(12))[0]
	require.False(t, unsettled.Follows(bounded))
	require.True(t, settled.Follows(through(20, final(10), final(12))[0]))
}

func TestRuleAnIntentIsReplayedWholeOrUndone(t *testing.T) {
	begun := record(0, span.Open, after(10, "a", 8))
	begun.Intent = &Intent{ID: "i", Stop: 14}
	l := appending(begun)

	spooled := through(span.Open, begun.Position, final(12), final(14), final(16))
	require.Equal(t, Move{Ship: 2, Replay: true}, l.NextMove("me", span.Union(blocks(0, span.Open)), spooled, false))
	require.Equal(t, 1, l.Obsolete(through(span.Open, begun.Position, final(16))), "it is not cut where the intent ends")

	undo := through(span.Open, begun.Position, after(9, "a", 8))[0]
	undo.Owner = "me"
	undone, err := begun.Advance(undo)
	require.NoError(t, err)
	require.EqualValues(t, 9, undone.Next)
}

func TestRuleAModuleIsNotUpgradedAcrossAnIntent(t *testing.T) {
	begun := record(0, span.Open, final(10))
	begun.Intent = &Intent{ID: "i", Stop: 14}
	l, upgrade := &Ledger{Dataset: dataset(), Ranges: records{begun}}, dataset()
	upgrade.Module.Hash = "2"
	require.ErrorContains(t, l.Open(upgrade, true), "blocks 10-13 were begun by the version of the module with hash 1")
}
