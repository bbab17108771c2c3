package changes

import (
	"context"
	"fmt"

	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/pkg/protofile"
	"github.com/weir-data/weir/pkg/spkg"
	"github.com/weir-data/weir/services/extractor"
)

// Kind gives a module that emits DatabaseChanges the tables of the user's .proto file.
var Kind = kinds.Kind{Load: load}

func load(ctx context.Context, req kinds.Request, pkg *spkg.Package) (*kinds.Program, error) {
	p, out, err := kinds.Provided(req, pkg)
	if err != nil || !out.IsDatabaseChanges() {
		return nil, err
	}
	const fix = "if it only inserts rows, write a message for each table in a .proto file, and pass it as --proto-file-override (docs/tables.md)"
	switch {
	case req.Recipe.GetProtoFile() != "":
	case pkg.HasSQLSchema():
		return nil, fmt.Errorf("module %s takes its tables from a schema.sql, which Weir does not run: %s", out.Name, fix)
	default:
		return nil, fmt.Errorf("module %s emits DatabaseChanges, which describes no table: %s", out.Name, fix)
	}
	events, err := protofile.Compile(ctx, req.Recipe.GetProtoFile(), pkg.Proto().GetProtoFiles())
	if err != nil {
		return nil, err
	}
	mapper, err := New(events)
	if err != nil {
		return nil, err
	}
	p.Output = mapper.Output()
	p.Map = func(b extractor.Block) (extractor.Mapped, error) {
		message, err := mapper.Map(b.Payload)
		return extractor.Mapped{Message: message}, err
	}
	return p, nil
}
