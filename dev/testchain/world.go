package testchain

import (
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/holiman/uint256"
)

// The canonical contracts, at their mainnet addresses.
var (
	V2Factory   = common.HexToAddress("0x5c69bee701ef814a2b6a3edd4b1652cb9cc5aa6f")
	V3Factory   = common.HexToAddress("0x1f98431c8ad98523631ae4a59f267346ea31f984")
	PoolManager = common.HexToAddress("0x000000000004444c5dc75cb358380d2e3de08a90")
)

// A deployment is the two factories and the manager, by protocol version.
type deployment map[int]contract

var (
	canonical = deployment{2: {"UniswapV2Factory", V2Factory}, 3: {"UniswapV3Factory", V3Factory}, 4: {"PoolManager", PoolManager}}
	// copycat runs the same code elsewhere, as Uniswap's forks do.
	copycat = deployment{2: named("UniswapV2Factory"), 3: named("UniswapV3Factory"), 4: named("PoolManager")}

	router   = named("Router")
	lens     = named("Lens")
	impostor = named("Impostor")
	// A hook's low address bits are its permissions: here afterInitialize and beforeSwap.
	feeHook = contract{"FeeHook", common.HexToAddress("0xfee0000000000000000000000000000000001080")}
)

// Token is an ERC-20 token, or the native currency.
type Token struct {
	Name    string
	Address common.Address
	kind    string
}

// The tokens. contracts/Tokens.sol says how each keeps its balances.
var (
	Native        = &Token{Name: "native"}
	Plain         = newToken("plain", "PlainToken")
	Quote         = newToken("quote", "PlainToken")
	Vyper         = newToken("vyper", "VyperToken")
	Proxied       = newToken("proxied", "PlainToken")
	Namespaced    = newToken("namespaced", "NamespacedToken")
	Solady        = newToken("solady", "SoladyToken")
	Packed        = newToken("packed", "PackedToken")
	Narrow        = newToken("narrow", "NarrowToken")
	Flagged       = newToken("flagged", "FlaggedToken")
	FeeOnTransfer = newToken("fee-on-transfer", "FeeToken")
	Rebasing      = newToken("rebasing", "RebasingToken")
	Absurd        = newToken("absurd", "AbsurdToken")

	// Tokens is all of them but Native.
	Tokens = []*Token{Quote, Plain, Vyper, Proxied, Namespaced, Solady, Packed, Narrow, Flagged, FeeOnTransfer, Rebasing, Absurd}
)

func newToken(name, kind string) *Token { return &Token{name, addressOf(name), kind} }

func (t *Token) contract() contract { return contract{t.kind, t.Address} }

// lossy tokens can deliver less than was sent.
func (t *Token) lossy() bool { return t == FeeOnTransfer || t == Rebasing }

// fits says whether the traffic puts the token in pools of that protocol.
func (t *Token) fits(protocol int) bool {
	switch t {
	case Native:
		return protocol == 4
	case Narrow:
		// Its v3 pool is a scene: see WithNarrowV3Pool.
		return protocol == 2
	default:
		return !t.lossy() || protocol != 4
	}
}

func named(kind string) contract { return contract{kind, addressOf(kind)} }

func addressOf(name string) common.Address {
	return common.BytesToAddress(crypto.Keccak256([]byte(name)))
}

func trader(i int) common.Address { return addressOf(fmt.Sprint("trader ", i)) }

// deployWorld is the traffic of block 1.
func (g *generator) deployWorld() {
	supply := new(big.Int).Lsh(big.NewInt(1), 94)
	g.deploy(router)
	g.state.AddBalance(router.address, uint256.MustFromBig(supply), tracing.BalanceIncreaseGenesisBalance)
	for _, c := range []contract{lens, impostor, feeHook} {
		g.deploy(c)
	}
	for _, d := range []deployment{canonical, copycat} {
		g.deploy(d[2], router.address)
		g.deploy(d[3])
		g.deploy(d[4], router.address)
		g.mustSend(
			g.step(d[3], "setOwner", router.address),
			g.step(d[3], "enableFeeAmount", big.NewInt(100), big.NewInt(1)),
			g.step(d[4], "setProtocolFeeController", router.address),
		)
	}
	for _, token := range Tokens {
		if token == Proxied {
			g.deploy(contract{"Proxy", token.Address}, Plain.Address)
		} else {
			g.deploy(token.contract())
		}
		g.mustSend(g.step(token.contract(), "mint", router.address, supply))
		if token.lossy() {
			g.mustSend(g.step(router, "setLossy", token.Address))
		}
	}
}
