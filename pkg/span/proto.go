package span

import loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"

// FromProto returns the span that s describes, which is empty if s is nil.
func FromProto(s *loaderv1.Span) Span { return Span{s.GetStart(), s.GetStop()} }

// SetFromProto returns the blocks that are in any of spans.
func SetFromProto(spans []*loaderv1.Span) Set {
	all := make([]Span, len(spans))
	for i, s := range spans {
		all[i] = FromProto(s)
	}
	return Union(all...)
}

// Proto returns s as the loader's protocol writes it.
func (s Span) Proto() *loaderv1.Span { return &loaderv1.Span{Start: s.Start, Stop: s.Stop} }

// Proto returns set as the loader's protocol writes it.
func (set Set) Proto() []*loaderv1.Span {
	spans := make([]*loaderv1.Span, len(set))
	for i, s := range set {
		spans[i] = s.Proto()
	}
	return spans
}
