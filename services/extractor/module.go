package extractor

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/schema"
)

// Module says how a source's blocks become rows.
type Module struct {
	// Identity is what the dataset records, and compares at every start.
	Identity *loaderv1.Module
	// Output is the message that tables are made from.
	Output        protoreflect.MessageDescriptor
	BytesEncoding schema.BytesEncoding
	// Rules is the version of the rules that made the dataset's tables, or 0 for the newest.
	Rules int
	// Leeway is where values are stored that would otherwise stop the run.
	Leeway schema.Leeway
	// Mending, if set, is told of the text that is changed on its way into rows.
	Mending *Mending
	// Map turns a block's payload into an Output message, on several workers at
	// once. It is nil when the payload is that message already.
	Map func(Block) (Mapped, error)
	// EveryBlock says that the module emits for every block and names its parent.
	// A stream that skips a block or does not chain is then an error.
	EveryBlock bool
}

// Mapped is what Module.Map makes of a block.
type Mapped struct {
	Message []byte
	// Parent is the hash of the block before, written like Block.Hash.
	Parent string
}

// Schema derives the module's tables.
func (m Module) Schema() (*schema.Schema, error) {
	return schema.Derive(m.Output, schema.Options{BytesEncoding: m.BytesEncoding, Rules: m.Rules, Leeway: m.Leeway})
}

// OpenRequest asks a loader for the module's dataset in the named schema.
func (m Module) OpenRequest(schemaName string) *loaderv1.OpenRequest {
	return &loaderv1.OpenRequest{
		Schema: schemaName,
		Module: m.Identity,
		Output: &loaderv1.Output{
			Files:         schema.Files(m.Output),
			Message:       string(m.Output.FullName()),
			BytesEncoding: m.BytesEncoding.String(),
			LayoutRules:   schema.Rules,
		},
	}
}
