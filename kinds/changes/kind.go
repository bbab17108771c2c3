package changes

import (
	"context"

	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/protofile"
	"github.com/weir-data/weir/pkg/spkg"
	"github.com/weir-data/weir/services/extractor"
)

// Kind has nothing to add to a dataset's tables.
var Kind = kinds.Kind{Load: load}

func load(ctx context.Context, req kinds.Request, pkg *spkg.Package) (*kinds.Program, error) {
	p, out, err := kinds.Provided(req, pkg)
	if err != nil || !out.IsDatabaseChanges() {
		return nil, err
	}
	if req.Recipe.GetProtoFile() == "" {
		lossy := len(p.Leeway.LossyText) > 0
		p.Output, p.Script = edits.Output(), pkg.SQLSchema()
		p.Map = mapping(func(changes []byte) ([]byte, error) { return toEdits(changes, lossy) })
		return p, nil
	}
	events, err := protofile.Compile(ctx, req.Recipe.GetProtoFile(), pkg.Proto().GetProtoFiles())
	if err != nil {
		return nil, err
	}
	mapper, err := New(events)
	if err != nil {
		return nil, err
	}
	p.Output, p.Map = mapper.Output(), mapping(mapper.Map)
	return p, nil
}

func mapping(rewrite func([]byte) ([]byte, error)) func(extractor.Block) (extractor.Mapped, error) {
	return func(b extractor.Block) (extractor.Mapped, error) {
		message, err := rewrite(b.Payload)
		return extractor.Mapped{Message: message}, err
	}
}
