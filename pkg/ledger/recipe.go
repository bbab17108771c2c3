package ledger

import (
	"slices"

	"google.golang.org/protobuf/proto"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
)

// Complete returns r with what it lacks from other, and with the exceptions of both.
func Complete(r, other *loaderv1.Recipe) *loaderv1.Recipe {
	whole := new(loaderv1.Recipe)
	proto.Merge(whole, other)
	if len(r.GetParams()) > 0 {
		whole.Params = nil
	}
	proto.Merge(whole, r)
	for _, list := range []*[]string{&whole.TrustedFields, &whole.LossyColumns, &whole.UnboundedColumns} {
		*list = slices.Compact(slices.Sorted(slices.Values(*list)))
	}
	return whole
}

// exceptions is the part of a recipe that is about the tables, and so outlives a version of the module.
func exceptions(r *loaderv1.Recipe) *loaderv1.Recipe {
	return &loaderv1.Recipe{TrustedFields: r.GetTrustedFields(), LossyColumns: r.GetLossyColumns(), UnboundedColumns: r.GetUnboundedColumns()}
}
