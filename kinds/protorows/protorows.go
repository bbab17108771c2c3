// Package protorows is the kind that takes any module: the messages of its protobuf output become tables,
// by the rules of package schema. It comes last among the kinds.
package protorows

import (
	"context"
	"fmt"

	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/pkg/protofile"
	"github.com/weir-data/weir/pkg/spkg"
)

// Kind has nothing to add to a dataset's tables.
var Kind = kinds.Kind{Load: load}

func load(ctx context.Context, req kinds.Request, pkg *spkg.Package) (*kinds.Program, error) {
	p, out, err := kinds.Provided(req, pkg)
	if err != nil {
		return nil, err
	}
	packaged, undefined := out.Descriptor()
	path := req.Recipe.GetProtoFile()
	if p.Output = packaged; path == "" {
		return p, undefined
	}

	// The user's file gives the output's message, if that reads what the module writes.
	file, err := protofile.Compile(ctx, path, pkg.Proto().GetProtoFiles())
	if err != nil {
		return nil, err
	}
	if p.Output, err = protofile.Message(file, out.Type); err != nil {
		return nil, err
	}
	if undefined != nil {
		req.Log.WarnContext(ctx, "the package does not define its output, so the override is taken as it is", "error", undefined)
		return p, nil
	}
	comparison := protofile.Compare(p.Output, packaged)
	if err := comparison.Check(req.Recipe.GetTrustedFields()); err != nil {
		return nil, fmt.Errorf("%s would misread the module's output: %w", path, err)
	}
	if len(comparison.Added) > 0 {
		req.Log.InfoContext(ctx, "the override has fields that the package lacks, which stay empty unless the module writes them", "fields", comparison.Added)
	}
	p.Leeway.LossyFields = comparison.FromBytes
	return p, nil
}
