package poolstate

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
)

// Module is one of pool state's outputs.
type Module int

const (
	// DBOut is the manifest and the changeset.
	DBOut Module = iota
	// DigestOut is the manifest alone.
	DigestOut
	// KeysOut is one row for each event that the manifest counts.
	KeysOut
	// EventsOut is DBOut, and a table of decoded events for each event type.
	EventsOut
)

var moduleNames = []string{DBOut: "db_out", DigestOut: "digest_out", KeysOut: "keys_out", EventsOut: "events_out"}

// ModuleNames lists the modules.
func ModuleNames() []string { return slices.Clone(moduleNames) }

// ParseModule returns the module of that name.
func ParseModule(name string) (Module, error) {
	i := slices.Index(moduleNames, strings.ToLower(name))
	if i < 0 {
		return 0, fmt.Errorf("pool-state has no module %q; it has %s", name, strings.Join(moduleNames, ", "))
	}
	return Module(i), nil
}

func (m Module) String() string { return moduleNames[m] }

// ReadsDigest reports whether the provider's digest cut is input enough for m.
func (m Module) ReadsDigest() bool { return m == DigestOut || m == KeysOut }

// Descriptor describes the message that [Compute] returns for m, and so its tables.
func (m Module) Descriptor() protoreflect.MessageDescriptor {
	switch m {
	case DigestOut:
		return (&pb.DigestOut{}).ProtoReflect().Descriptor()
	case KeysOut:
		return (&pb.KeysOut{}).ProtoReflect().Descriptor()
	case EventsOut:
		return eventsOutDescriptor()
	default:
		return (&pb.DbOut{}).ProtoReflect().Descriptor()
	}
}
