package poolstate

import (
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir-data/weir/pkg/descriptor"
)

// eventTypes is every event of Uniswap's core contracts. The manifest, the event
// keys and the tables of events_out all come from this list, in this order, so a
// new type goes at the end, with a new version of Weir's rules.
//
// A * marks an indexed argument. An argument named pool says which pool the
// event is about, where the emitter does not.
var eventTypes = []*eventType{
	declare(V2, byFactory, "PairCreated(address* token0, address* token1, address pool, uint256 pairCount)", (*change).onCreated).creating("token0", "token1"),
	declare(V2, byPool, "Approval(address* owner, address* spender, uint256 value)", nil),
	declare(V2, byPool, "Burn(address* sender, uint256 amount0, uint256 amount1, address* to)", (*change).onV2Burn),
	declare(V2, byPool, "Mint(address* sender, uint256 amount0, uint256 amount1)", (*change).onV2Mint),
	declare(V2, byPool, "Swap(address* sender, uint256 amount0In, uint256 amount1In, uint256 amount0Out, uint256 amount1Out, address* to)", (*change).onV2Swap),
	declare(V2, byPool, "Sync(uint112 reserve0, uint112 reserve1)", (*change).onV2Sync),
	declare(V2, byPool, "Transfer(address* from, address* to, uint256 value)", (*change).onV2Transfer),

	declare(V3, byFactory, "FeeAmountEnabled(uint24* fee, int24* tickSpacing)", nil),
	declare(V3, byFactory, "OwnerChanged(address* oldOwner, address* newOwner)", nil),
	declare(V3, byFactory, "PoolCreated(address* token0, address* token1, uint24* fee, int24 tickSpacing, address pool)", (*change).onCreated).creating("token0", "token1"),
	declare(V3, byPool, "Burn(address* owner, int24* tickLower, int24* tickUpper, uint128 amount, uint256 amount0, uint256 amount1)", (*change).onV3Burn),
	declare(V3, byPool, "Collect(address* owner, address recipient, int24* tickLower, int24* tickUpper, uint128 amount0, uint128 amount1)", nil),
	declare(V3, byPool, "CollectProtocol(address* sender, address* recipient, uint128 amount0, uint128 amount1)", nil),
	declare(V3, byPool, "Flash(address* sender, address* recipient, uint256 amount0, uint256 amount1, uint256 paid0, uint256 paid1)", nil),
	declare(V3, byPool, "IncreaseObservationCardinalityNext(uint16 observationCardinalityNextOld, uint16 observationCardinalityNextNew)", nil),
	declare(V3, byPool, "Initialize(uint160 sqrtPriceX96, int24 tick)", (*change).onInitialize),
	declare(V3, byPool, "Mint(address sender, address* owner, int24* tickLower, int24* tickUpper, uint128 amount, uint256 amount0, uint256 amount1)", (*change).onV3Mint),
	declare(V3, byPool, "SetFeeProtocol(uint8 feeProtocol0Old, uint8 feeProtocol1Old, uint8 feeProtocol0New, uint8 feeProtocol1New)", (*change).onV3ProtocolFee),
	declare(V3, byPool, "Swap(address* sender, address* recipient, int256 amount0, int256 amount1, uint160 sqrtPriceX96, uint128 liquidity, int24 tick)", (*change).onV3Swap),

	declare(V4, byFactory, "Approval(address* owner, address* spender, uint256* id, uint256 amount)", nil),
	declare(V4, byFactory, "Donate(bytes32* pool, address* sender, uint256 amount0, uint256 amount1)", nil),
	declare(V4, byFactory, "Initialize(bytes32* pool, address* currency0, address* currency1, uint24 fee, int24 tickSpacing, address hooks, uint160 sqrtPriceX96, int24 tick)", (*change).onV4Initialize).creating("currency0", "currency1"),
	declare(V4, byFactory, "ModifyLiquidity(bytes32* pool, address* sender, int24 tickLower, int24 tickUpper, int256 liquidityDelta, bytes32 salt)", (*change).onV4ModifyLiquidity),
	declare(V4, byFactory, "OperatorSet(address* owner, address* operator, bool approved)", nil),
	declare(V4, byFactory, "OwnershipTransferred(address* user, address* newOwner)", nil),
	declare(V4, byFactory, "ProtocolFeeControllerUpdated(address* protocolFeeController)", nil),
	declare(V4, byFactory, "ProtocolFeeUpdated(bytes32* pool, uint24 protocolFee)", (*change).onV4ProtocolFee),
	declare(V4, byFactory, "Swap(bytes32* pool, address* sender, int128 amount0, int128 amount1, uint160 sqrtPriceX96, uint128 liquidity, int24 tick, uint24 fee)", (*change).onV4Swap),
	declare(V4, byFactory, "Transfer(address caller, address* from, address* to, uint256* id, uint256 amount)", nil),
}

// EventTypes returns the name of each event type, which is also its table in events_out.
func EventTypes() []string {
	names := make([]string, len(eventTypes))
	for i, t := range eventTypes {
		names[i] = t.name
	}
	return names
}

// emitter is the kind of contract that emits an event. The PoolManager is v4's factory.
type emitter int

const (
	byFactory emitter = iota
	byPool
)

const poolArgument = "pool"

type eventType struct {
	key       eventKey
	name      string
	topic     word
	arguments []*argument
	// columns are the arguments that have a column of their own in events_out.
	columns    []*argument
	topicCount int
	dataSize   int
	// tokens names the arguments that hold a new pool's tokens, if the event creates one.
	tokens []string
	// apply adds the event to its pool's change. Without one the event only touches the pool.
	apply func(*change, *event)
}

// eventKey is what finds a log's event type.
type eventKey struct {
	protocol  Protocol
	emitter   emitter
	signature signature
}

type argument struct {
	name string // in snake case
	kind string // address, bool, bytes, int or uint
	bits int
	// field is the number of its column's field.
	field protowire.Number
	// An indexed argument is a topic, and any other a word of the data.
	indexed  bool
	position int
}

var eventTypeByKey = func() map[eventKey]*eventType {
	byKey := map[eventKey]*eventType{}
	for _, t := range eventTypes {
		byKey[t.key] = t
	}
	return byKey
}()

func declare(protocol Protocol, by emitter, declaration string, apply func(*change, *event)) *eventType {
	name, list, _ := strings.Cut(strings.TrimSuffix(declaration, ")"), "(")
	t := &eventType{name: fmt.Sprintf("uniswap_%s_%s", protocol, descriptor.SnakeCase(name)), topicCount: 1, apply: apply}
	var abiTypes []string
	for item := range strings.SplitSeq(list, ", ") {
		abiType, argumentName, _ := strings.Cut(item, " ")
		abiType, indexed := strings.CutSuffix(abiType, "*")
		a := &argument{name: descriptor.SnakeCase(argumentName), indexed: indexed, field: firstArgumentField + protowire.Number(len(t.arguments))}
		a.kind, a.bits = parseABIType(abiType)
		if indexed {
			a.position = t.topicCount
			t.topicCount++
		} else {
			a.position = t.dataSize
			t.dataSize += len(word{})
		}
		if t.arguments = append(t.arguments, a); a.name != poolArgument {
			t.columns = append(t.columns, a)
		}
		abiTypes = append(abiTypes, abiType)
	}
	t.topic = keccak(fmt.Appendf(nil, "%s(%s)", name, strings.Join(abiTypes, ",")))
	t.key = eventKey{protocol, by, signature(t.topic[:])}
	return t
}

func (t *eventType) creating(token0, token1 string) *eventType {
	t.tokens = []string{token0, token1}
	return t
}

// argument returns nil if t has none of that name.
func (t *eventType) argument(name string) *argument {
	for _, a := range t.arguments {
		if a.name == name {
			return a
		}
	}
	return nil
}

func parseABIType(abiType string) (kind string, bits int) {
	kind = strings.TrimRight(abiType, "0123456789")
	if bits, fixed := map[string]int{"address": 160, "bool": 8, "bytes": 256}[kind]; fixed {
		return kind, bits
	}
	bits, err := strconv.Atoi(abiType[len(kind):])
	if err != nil {
		panic("poolstate: an event type has an argument of unknown type " + abiType)
	}
	return kind, bits
}
