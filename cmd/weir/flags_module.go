package main

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"
	"go.opentelemetry.io/otel/attribute"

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

// exceptionFlags each name a field or column for which a check of a third-party package is lifted.
var exceptionFlags = []string{"trust-override", "lossy-text", "unbounded"}

// moduleFlags say, with PACKAGE and MODULE, which rows are made.
type moduleFlags struct {
	flags *pflag.FlagSet

	chain, pools  string
	network       string
	params        []string
	bytesEncoding string
	protoFile     string

	trusted, lossyText, unbounded []string
}

func (f *moduleFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.chain, "chain", "", fmt.Sprintf("for pool-state, the chain: a `name` of %v, or a file that describes another (default mainnet with --blocks)", poolstate.ChainNames()))
	flags.StringVar(&f.pools, "pools", "", "for pool-state, a `file` of the pools whose creation the source does not show")
	flags.StringVar(&f.network, "network", "", "the package's network, which sets its params and initial blocks")
	flags.StringArrayVarP(&f.params, "params", "p", nil, "set a module's params, as `module=value`; repeatable")
	flags.StringVar(&f.bytesEncoding, "bytes-encoding", "raw", "how bytes fields are stored: raw, hex, 0xhex, base64 or base58")
	flags.StringVar(&f.protoFile, "proto-file-override", "", "a .proto `file` that replaces the package's definition of its output, or gives tables to DatabaseChanges")
	flags.StringArrayVar(&f.trusted, "trust-override", nil, "read a `field`, by its full name, as --proto-file-override has it, though the package has it otherwise; repeatable")
	flags.StringArrayVar(&f.lossyText, "lossy-text", nil, "in a `table.column`, store each byte that is not UTF-8 as U+FFFD, and do not stop; repeatable")
	flags.StringArrayVar(&f.unbounded, "unbounded", nil, "in a `table.column`, store any number, time or key that this database holds, though the other would refuse it; repeatable")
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
		if err := refuseTyped(f.flags, "on pool-state", exceptionFlags...); err != nil {
			return nil, err
		}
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
	// A package's default network is often wrong, so only one that the user names says what the chain is.
	p.Identity = &loaderv1.Module{Name: out.Name, Hash: out.Hash, Chain: f.network}
	p.Leeway = schema.Leeway{LossyText: f.lossyText, Unbounded: f.unbounded}
	if p.Mending, err = extractor.NewMending(a.log, attribute.String("schema", f.schemaLabel())); err != nil {
		return nil, err
	}
	switch {
	case out.IsDatabaseChanges():
		err = f.mapChanges(ctx, p, pkg)
	case f.protoFile != "":
		err = f.override(ctx, a, p, pkg, out)
	default:
		p.Output, err = out.Descriptor()
	}
	if err != nil {
		return nil, err
	}
	return p, checkTables(ctx, a, p.Module)
}

// schemaLabel is the dataset's name in metrics.
func (f *moduleFlags) schemaLabel() string {
	if flag := f.flags.Lookup("schema"); flag != nil && flag.Value.String() != "" {
		return flag.Value.String()
	}
	return "default"
}

// checkTables says early what is wrong with a module's tables. Only the dataset knows which rules it follows, so a
// fault is left for later unless it is one under all.
func checkTables(ctx context.Context, a *app, m extractor.Module) error {
	derived, err := m.Schema()
	if err != nil {
		m.Rules = schema.FirstRules
		if _, firstErr := m.Schema(); firstErr == nil {
			return nil
		} else if firstErr.Error() != err.Error() {
			return fmt.Errorf("%w; and for a dataset of format 1, %w", err, firstErr)
		}
		return err
	}
	if !derived.Annotated {
		a.log.WarnContext(ctx, "the output has no annotations, so its tables get no keys: add them to the file that "+
			"`weir package extract-proto --sql` writes, and pass it as --proto-file-override (docs/tables.md)")
	}
	return nil
}

// override gives a module the output message of the user's .proto file, if that reads what the module writes.
func (f *moduleFlags) override(ctx context.Context, a *app, p *program, pkg *spkg.Package, out *spkg.Output) error {
	file, err := protofile.Compile(ctx, f.protoFile, pkg.Proto().GetProtoFiles())
	if err != nil {
		return err
	}
	if p.Output, err = protofile.Message(file, out.Type); err != nil {
		return err
	}
	packaged, err := out.Descriptor()
	if err != nil {
		a.log.WarnContext(ctx, "the package does not define its output, so the override is taken as it is", "error", err)
		return nil
	}
	comparison := protofile.Compare(p.Output, packaged)
	if err := comparison.Check(f.trusted); err != nil {
		return fmt.Errorf("%s would misread the module's output: %w", f.protoFile, err)
	}
	if len(comparison.Added) > 0 {
		a.log.InfoContext(ctx, "the override has fields that the package lacks, which stay empty unless the module writes them", "fields", comparison.Added)
	}
	p.Leeway.LossyFields = comparison.FromBytes
	return nil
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
