package ledger

import (
	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// This file turns the package's types into the loader's protocol, and back.

// Proto describes l, but for its schema and its database.
func (l *Ledger) Proto() *loaderv1.Dataset {
	m := l.Module
	d := &loaderv1.Dataset{
		Id: l.ID, Layout: l.Current().Fingerprint, LayoutRules: max(l.LayoutRules, schema.FirstRules), Revisions: l.Revisions,
		Module:      &loaderv1.Module{Package: m.Package, Name: m.Name, Hash: m.Hash, Chain: m.Chain, ServedChain: m.Served, Recipe: m.Recipe},
		LowestBlock: l.Lowest, Held: l.Held().Proto(), Gaps: l.Gaps().Proto(), Limits: l.Limits.Proto(), Doubt: l.Doubt.proto(),
	}
	for _, v := range l.Versions {
		d.Versions = append(d.Versions, &loaderv1.Version{Package: v.Package, Hash: v.Hash, Layout: v.Fingerprint})
	}
	for _, r := range l.Ranges {
		d.Ranges = append(d.Ranges, r.Proto())
	}
	return d
}

// FromProto returns the ledger that d describes. It has no layouts, of which d has only fingerprints.
func FromProto(d *loaderv1.Dataset) *Ledger {
	l := &Ledger{Dataset: Dataset{ID: d.GetId(), Module: ModuleFromProto(d.GetModule()), LayoutRules: d.GetLayoutRules(), Revisions: d.GetRevisions()}}
	l.Limits = Limits{InOrder: d.GetLimits().GetInOrder(), FinalOnly: d.GetLimits().GetFinalOnly(), AppendOnly: d.GetLimits().GetAppendOnly()}
	if doubt := d.GetDoubt(); doubt != nil {
		l.Doubt = &Doubt{ID: doubt.GetId(), Why: doubt.GetWhy(), Blocks: span.SetFromProto(doubt.GetBlocks()), Tables: doubt.GetTables()}
	}
	if d != nil {
		l.Lowest = d.LowestBlock
	}
	for _, v := range d.GetVersions() {
		l.Versions = append(l.Versions, Version{Package: v.GetPackage(), Hash: v.GetHash(), Fingerprint: v.GetLayout()})
	}
	for _, r := range d.GetRanges() {
		l.Ranges = append(l.Ranges, RangeFromProto(r))
	}
	return l
}

// Proto describes m.
func (m Limits) Proto() *loaderv1.Limits {
	return &loaderv1.Limits{InOrder: m.InOrder, FinalOnly: m.FinalOnly, AppendOnly: m.AppendOnly}
}

func (d *Doubt) proto() *loaderv1.Doubt {
	if d == nil {
		return nil
	}
	return &loaderv1.Doubt{Id: d.ID, Why: d.Why, Blocks: d.Blocks.Proto(), Tables: d.Tables}
}

// ModuleFromProto returns the module that m describes.
func ModuleFromProto(m *loaderv1.Module) Module {
	return Module{Package: m.GetPackage(), Name: m.GetName(), Hash: m.GetHash(), Chain: m.GetChain(), Served: m.GetServedChain(), Recipe: m.GetRecipe()}
}

// Proto describes r.
func (r Range) Proto() *loaderv1.Range {
	described := &loaderv1.Range{
		Span: r.Span.Proto(), Position: r.Position.Proto(), LastSegment: r.LastSegment,
		Owner: r.Owner, Attempt: r.Attempt, Live: r.Live, Repair: r.Repair, LastBlockTime: r.LastTime,
	}
	if r.Intent != nil {
		described.Intent = &loaderv1.Intent{Id: r.Intent.ID, Stop: r.Intent.Stop}
	}
	for _, s := range r.Stretches {
		described.Stretches = append(described.Stretches, &loaderv1.Stretch{
			Span: s.Proto(), Origin: &segmentv1.Origin{Rules: s.Rules, Revision: s.Revision}, Version: uint32(s.Version), Checksums: s.Checksums, Adopted: s.Adopted,
		})
	}
	return described
}

// RangeFromProto returns the record that r describes.
func RangeFromProto(r *loaderv1.Range) Range {
	record := Range{
		Span: span.FromProto(r.GetSpan()), Position: positionFromProto(r.GetPosition()), LastSegment: r.GetLastSegment(),
		Owner: r.GetOwner(), Attempt: r.GetAttempt(), Live: r.GetLive(), Repair: r.GetRepair(), Details: Details{LastTime: r.GetLastBlockTime()},
	}
	if intent := r.GetIntent(); intent != nil {
		record.Intent = &Intent{ID: intent.GetId(), Stop: intent.GetStop()}
	}
	for _, s := range r.GetStretches() {
		record.Stretches = append(record.Stretches, Stretch{
			span.FromProto(s.GetSpan()), Origin{s.GetOrigin().GetRules(), s.GetOrigin().GetRevision()}, Writing{int(s.GetVersion()), s.GetChecksums(), s.GetAdopted()},
		})
	}
	return record
}

// Proto describes p.
func (p Position) Proto() *segmentv1.Position {
	return &segmentv1.Position{NextBlock: p.Next, LastHash: p.Hash, Cursor: p.Cursor, ReversibleFrom: p.ReversibleFrom}
}

func positionFromProto(p *segmentv1.Position) Position {
	return Position{Next: p.GetNextBlock(), Hash: p.GetLastHash(), Cursor: p.GetCursor(), ReversibleFrom: p.GetReversibleFrom()}
}

// StepOf returns the step that a segment takes. Its owner, attempt and version are the loader's to fill in.
func StepOf(h *segmentv1.Header) Step {
	return Step{
		Segment: h.GetId(), From: positionFromProto(h.GetFrom()), To: positionFromProto(h.GetTo()), Stop: h.GetStopBlock(),
		Live: h.GetLive(), Origin: Origin{h.GetOrigin().GetRules(), h.GetOrigin().GetRevision()}, LastTime: h.GetLastBlockTime(),
		Buffered: h.GetBuffered(), Writing: Writing{Checksums: h.GetChecksums()},
	}
}
