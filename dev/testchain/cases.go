package testchain

import "fmt"

// Case is a kind of traffic. A block lists one only if it took place on the chain.
type Case string

// Cases that are noted with the pool's protocol: see Case.On.
const (
	SellToken0        Case = "swap of token0 for token1"
	SellToken1        Case = "swap of token1 for token0"
	ExactIn           Case = "swap with an exact input"
	ExactOut          Case = "swap with an exact output"
	CrossedTick       Case = "swap across an initialized tick"
	StoppedOnTick     Case = "downward swap that stops on a tick"
	EmptySwap         Case = "swap that moves no tokens"
	AddInRange        Case = "liquidity added in range"
	AddOutOfRange     Case = "liquidity added out of range"
	RemoveInRange     Case = "liquidity removed in range"
	RemoveOutOfRange  Case = "liquidity removed out of range"
	ChangeOfNothing   Case = "liquidity changed by 0"
	ChangeAfterSwap   Case = "liquidity changed in range after a swap in the block"
	FlashLoan         Case = "flash loan"
	Donation          Case = "donation"
	ProtocolFeeSet    Case = "protocol fee set"
	ProtocolFeeTaken  Case = "protocol fee taken"
	OpenedInOneBlock  Case = "pool created, initialized and traded in one block"
	RevertedInSuccess Case = "swap in a reverted call of a successful transaction"
	ForkTraded        Case = "swap on a fork's pool"
)

// Cases that are noted as they are.
const (
	EmptyBlock       Case = "empty block"
	RevertedTx       Case = "transaction that reverts after a swap"
	CrashedTx        Case = "transaction that hits an invalid opcode after a swap"
	Synced           Case = "v2 sync"
	Skimmed          Case = "v2 skim"
	LPSentToZero     Case = "LP tokens sent to the zero address"
	LPMintedToZero   Case = "LP tokens minted to the zero address"
	PoolToPool       Case = "swap that pays straight into another pool"
	ApprovedAndGiven Case = "allowance and balance of a pool that move by the same amount"
	OpenedLater      Case = "v3 pool initialized after its creation block"
	SilentLock       Case = "v3 slot0 written with no event and no net change"
	SilentFeeChange  Case = "dynamic fee changed in a block with no event of the pool"
	FeeOverridden    Case = "swap whose fee the hook overrides"
	NativeSwap       Case = "swap of the native currency"
	Claims           Case = "v4 output kept as ERC-6909 claims"
	Impersonated     Case = "Uniswap's logs emitted by an impostor"
	FlagToggled      Case = "high bit of a pool's balance word toggled"
	Rebased          Case = "rebase"
	AbsurdTransfers  Case = "Transfers that sum past 256 bits"
	HugeBalance      Case = "pool balance above 128 bits"
)

// On returns the case as noted for a pool of that protocol.
func (c Case) On(protocol int) Case { return Case(fmt.Sprintf("v%d %s", protocol, c)) }

func (p *Pool) variant(c Case) Case { return c.On(p.Protocol) }
