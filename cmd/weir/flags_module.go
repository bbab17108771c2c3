package main

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/reflect/protoreflect"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/dbchanges"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/protofile"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/spkg"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/substreams"
)

const builtinPackage = "pool-state"

// moduleFlags say, with PACKAGE and MODULE, which rows are made.
type moduleFlags struct {
	flags *pflag.FlagSet

	chain, pools  string
	network       string
	params        []string
	bytesEncoding string
	protoFile     string
}

func (f *moduleFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.chain, "chain", "", fmt.Sprintf("for pool-state, the chain: a `name` of %v, or a file that describes another (default mainnet with --blocks)", poolstate.ChainNames()))
	flags.StringVar(&f.pools, "pools", "", "for pool-state, a `file` of the pools whose creation the source does not show")
	flags.StringVar(&f.network, "network", "", "the package's network, which sets its params and initial blocks")
	flags.StringArrayVarP(&f.params, "params", "p", nil, "set a module's params, as `module=value`; repeatable")
	flags.StringVar(&f.bytesEncoding, "bytes-encoding", "raw", "how bytes fields are stored: raw, hex, 0xhex, base64 or base58")
	flags.StringVar(&f.protoFile, "proto-file-override", "", "a .proto `file` that replaces the package's definition of its output, or gives tables to DatabaseChanges")
}

// load resolves PACKAGE [MODULE].
func (f *moduleFlags) load(ctx context.Context, a *app, args []string) (p *program, err error) {
	ref, name := args[0], ""
	if len(args) > 1 {
		name = args[1]
	}
	var pkg *spkg.Package
	if ref != builtinPackage {
		if pkg, err = spkg.Load(ctx, ref); err != nil {
			return nil, err
		}
	}
	if pkg == nil || substreams.IsPoolState(pkg) {
		p, err = f.poolState(pkg, name)
	} else {
		p, err = f.thirdParty(ctx, a, pkg, name)
	}
	if err != nil {
		return nil, err
	}
	p.Identity.Package, p.Identity.Settings = spkg.Redact(ref), f.settings(ref)
	p.BytesEncoding, err = schema.ParseBytesEncoding(f.bytesEncoding)
	return p, err
}

func (f *moduleFlags) thirdParty(ctx context.Context, a *app, pkg *spkg.Package, name string) (*program, error) {
	if err := refuseTyped(f.flags, "on a package other than pool-state, which takes --network", "chain", "pools"); err != nil {
		return nil, err
	}
	if err := pkg.Configure(f.network, f.params); err != nil {
		return nil, err
	}
	out, err := pkg.Output(name)
	if err != nil {
		return nil, err
	}
	p := &program{provided: func() (*spkg.Output, error) { return out, nil }}
	p.Identity = &loaderv1.Module{Name: out.Name, Hash: out.Hash, Chain: pkg.Network()}
	if out.IsDatabaseChanges() {
		return p, f.mapChanges(ctx, p, pkg)
	}
	if p.Output, err = f.outputMessage(ctx, pkg, out); err != nil {
		return nil, err
	}
	derived, err := p.Schema()
	if err == nil && !derived.Annotated {
		a.log.WarnContext(ctx, "the output has no annotations, so its tables get no keys: add them to the file that "+
			"`weir package extract-proto --sql` writes, and pass it as --proto-file-override (docs/tables.md)")
	}
	return p, err
}

func (f *moduleFlags) outputMessage(ctx context.Context, pkg *spkg.Package, out *spkg.Output) (protoreflect.MessageDescriptor, error) {
	if f.protoFile == "" {
		return out.Descriptor()
	}
	file, err := protofile.Compile(ctx, f.protoFile, pkg.Proto().GetProtoFiles())
	if err != nil {
		return nil, err
	}
	return protofile.Message(file, out.Type)
}

// mapChanges gives a module that emits DatabaseChanges the tables of the user's .proto file.
func (f *moduleFlags) mapChanges(ctx context.Context, p *program, pkg *spkg.Package) error {
	const fix = "if it only inserts rows, write a message for each table in a .proto file, and pass it as --proto-file-override (docs/tables.md)"
	switch {
	case f.protoFile != "":
	case pkg.HasSQLSchema():
		return fmt.Errorf("module %s takes its tables from a schema.sql, which Weir does not run: %s", p.Identity.GetName(), fix)
	default:
		return fmt.Errorf("module %s emits DatabaseChanges, which describes no table: %s", p.Identity.GetName(), fix)
	}
	events, err := protofile.Compile(ctx, f.protoFile, pkg.Proto().GetProtoFiles())
	if err != nil {
		return err
	}
	mapper, err := dbchanges.New(events)
	if err != nil {
		return err
	}
	p.Output = mapper.Output()
	p.Map = func(b extractor.Block) (extractor.Mapped, error) {
		message, err := mapper.Map(b.Payload)
		return extractor.Mapped{Message: message}, err
	}
	return nil
}
