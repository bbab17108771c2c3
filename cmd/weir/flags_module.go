package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/pflag"
	"go.opentelemetry.io/otel/attribute"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/services/extractor"
)

// exceptionFlags each name a field or column for which a check of a third-party package is lifted.
var exceptionFlags = []string{"trust-override", "lossy-text", "unbounded"}

// moduleFlags say, with PACKAGE and MODULE, which rows are made.
type moduleFlags struct {
	flags  *pflag.FlagSet
	recipe *loaderv1.Recipe
	list   pools.List
}

func (f *moduleFlags) register(flags *pflag.FlagSet) {
	r := new(loaderv1.Recipe)
	f.flags, f.recipe = flags, r
	flags.StringVar(&r.Chain, "chain", "", fmt.Sprintf("for pool-state, the chain: a `name` of %v, or a file that describes another (default mainnet with --blocks)", poolstate.ChainNames()))
	flags.StringVar(&f.list.File, "pools", "", "for pool-state, a `file` of the pools whose creation the source does not show")
	flags.StringVar(&r.Network, "network", "", "the package's network, which sets its params and initial blocks")
	flags.StringArrayVarP(&r.Params, "params", "p", nil, "set a module's params, as `module=value`; repeatable")
	flags.StringVar(&r.BytesEncoding, "bytes-encoding", "raw", "how bytes fields are stored: raw, hex, 0xhex, base64 or base58")
	flags.StringVar(&r.ProtoFile, "proto-file-override", "", "a .proto `file` that replaces the package's definition of its output, or gives DatabaseChanges its tables in place of SQL")
	flags.StringArrayVar(&r.TrustedFields, "trust-override", nil, "read a `field`, by its full name, as --proto-file-override has it, though the package has it otherwise; repeatable")
	flags.StringArrayVar(&r.LossyColumns, "lossy-text", nil, "in a `table.column`, store each byte that is not UTF-8 as U+FFFD, and do not stop; repeatable")
	flags.StringArrayVar(&r.UnboundedColumns, "unbounded", nil, "in a `table.column`, store any number, time or key that this database holds, though the other would refuse it; repeatable")
}

// load resolves PACKAGE [MODULE].
func (f *moduleFlags) load(ctx context.Context, a *app, args []string) (*kinds.Program, error) {
	p, err := allKinds(f.list).Load(ctx, kinds.Request{Package: args[0], Module: append(args, "")[1], Recipe: f.recipe, Log: a.log})
	if err != nil {
		return nil, err
	}
	if p.OpenFiles != nil {
		p.Identity.Recipe.FirstBlock = 0 // Nor does WEIR_FIRST_BLOCK count.
		return p, refuseTyped(f.flags, "on pool-state, which takes --chain",
			append([]string{"network", "params", "proto-file-override", "endpoint-chain", "first-block"}, exceptionFlags...)...)
	}
	schema := "default"
	if flag := f.flags.Lookup("schema"); flag != nil {
		schema = cmp.Or(flag.Value.String(), schema)
	}
	p.Mending, err = extractor.NewMending(a.log, attribute.String("schema", schema))
	return p, cmp.Or(err, refuseTyped(f.flags, "on a package other than pool-state, which takes --network", "chain", "pools", "replace-pools", "new-pools-only"))
}
