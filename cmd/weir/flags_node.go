package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/weir-data/weir/pkg/ethnode"
)

const maxRPCBatch = 1000

// nodeFlags name an Ethereum node, and say how hard it may be asked.
type nodeFlags struct {
	url   string
	rate  float64
	batch int
}

func (f *nodeFlags) register(flags *pflag.FlagSet, batch int) {
	flags.StringVar(&f.url, "rpc", "", "the `URL` of a JSON-RPC node; for old blocks, an archive node")
	flags.Float64Var(&f.rate, "rpc-rate", 25, "most `calls` a second, each call of a batch counted")
	flags.IntVar(&f.batch, "rpc-batch", batch, "most `calls` in one request")
}

func (f *nodeFlags) open(a *app) (*ethnode.Node, error) {
	if !(f.rate > 0) || f.batch < 1 || f.batch > maxRPCBatch {
		return nil, fmt.Errorf("--rpc-rate must be above 0, and --rpc-batch from 1 to %d", maxRPCBatch)
	}
	return ethnode.New(f.url, f.rate, f.batch, a.log)
}
