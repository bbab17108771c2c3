package poolstate

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Chain says where Uniswap is deployed on one chain.
type Chain struct {
	Name string
	ID   uint64
	// Currency is the symbol of the native currency, or empty.
	Currency string

	V2Factory, V3Factory, PoolManager Contract

	// KnownBlock, if set, tells this chain's blocks from another's.
	KnownBlock *BlockRef
	// Pools is those that have no creation log.
	Pools []Pool
}

// Contract is a deployed contract. Its Address is zero where the chain lacks it.
type Contract struct {
	Address Address
	// StartBlock is at or before the contract's first event.
	StartBlock uint64
}

// BlockRef names one block.
type BlockRef struct {
	Number uint64
	Hash   Hash
}

// protocolOf returns the protocol whose factory, or PoolManager, is at address.
func (c *Chain) protocolOf(address Address) (Protocol, bool) {
	switch address {
	case Address{}:
	case c.V2Factory.Address:
		return V2, true
	case c.V3Factory.Address:
		return V3, true
	case c.PoolManager.Address:
		return V4, true
	}
	return 0, false
}

// ModuleHash identifies m on c's contracts. Datasets store it, so it must never
// change, whatever the version of the rules is. It is the same for block files and for a
// provider, so either can continue a dataset that the other began.
func (c *Chain) ModuleHash(m Module) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "pool-state 1 %s %d %s %s %s",
		m, c.ID, c.V2Factory.Address, c.V3Factory.Address, c.PoolManager.Address))
	return hex.EncodeToString(sum[:20])
}

// The built-in chains are described just as a user's own are.
//
//go:embed chains/*.yaml
var builtinChains embed.FS

// ChainNames returns the names of the built-in chains, sorted.
func ChainNames() []string {
	files, _ := builtinChains.ReadDir("chains")
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = strings.TrimSuffix(file.Name(), ".yaml")
	}
	return names
}

// BuiltinChain returns the built-in chain of that name, in any letter case.
func BuiltinChain(name string) (*Chain, bool) {
	description, err := builtinChains.ReadFile("chains/" + strings.ToLower(name) + ".yaml")
	if err != nil {
		return nil, false
	}
	chain, err := ParseChain(description)
	return chain, err == nil
}

// chainText is a chain as a user writes it.
type chainText struct {
	Name        string
	ID          numberText
	Currency    string
	V2Factory   *contractText `yaml:"v2_factory"`
	V3Factory   *contractText `yaml:"v3_factory"`
	PoolManager *contractText `yaml:"pool_manager"`
	KnownBlock  *struct {
		Number numberText
		Hash   string
	} `yaml:"known_block"`
	Pools []poolText
}

type contractText struct {
	Address    string
	StartBlock numberText `yaml:"start_block"`
}

// numberText is a whole number, with or without quotes. Unlike YAML, it does not
// take a leading zero for octal: block files are named like 0000000100.
type numberText uint64

func (n *numberText) UnmarshalYAML(node *yaml.Node) error {
	value, ok := new(big.Rat).SetString(strings.TrimSpace(node.Value))
	if !ok || !value.IsInt() || !value.Num().IsUint64() {
		return fmt.Errorf("line %d: %.80q is not a whole number in plain digits", node.Line, node.Value)
	}
	*n = numberText(value.Num().Uint64())
	return nil
}

// chainKeyOf is the key in a chain's file that names each protocol's factory.
var chainKeyOf = [...]string{V2: "v2_factory", V3: "v3_factory", V4: "pool_manager"}

const chainKeys = "a chain has name, id, currency, v2_factory, v3_factory and pool_manager (each with address and start_block), known_block (number and hash) and pools"

// ParseChain reads a chain's description, in YAML or JSON. An unknown key is an
// error, since a misspelt factory would give empty blocks that look complete.
func ParseChain(description []byte) (*Chain, error) {
	var text chainText
	decoder := yaml.NewDecoder(bytes.NewReader(description))
	decoder.KnownFields(true)
	if err := decoder.Decode(&text); err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s; %s", strings.Join(strings.Fields(err.Error()), " "), chainKeys)
	}
	if text.ID == 0 {
		return nil, errors.New("the chain's id is missing; " + chainKeys)
	}

	chain := &Chain{Name: cmp.Or(strings.TrimSpace(text.Name), fmt.Sprintf("chain-%d", text.ID)), ID: uint64(text.ID), Currency: strings.TrimSpace(text.Currency)}
	if err := text.parseContracts(chain); err != nil {
		return nil, err
	}
	if text.KnownBlock != nil {
		chain.KnownBlock = &BlockRef{Number: uint64(text.KnownBlock.Number)}
		if err := parseHex(chain.KnownBlock.Hash[:], text.KnownBlock.Hash); err != nil {
			return nil, fmt.Errorf("known_block: hash: %w", err)
		}
	}
	var list poolList
	for i, pool := range text.Pools {
		if err := list.add(pool); err != nil {
			return nil, fmt.Errorf("pools: entry %d: %w", i+1, err)
		}
	}
	chain.Pools = list.pools
	return chain, nil
}

func (text chainText) parseContracts(chain *Chain) error {
	contracts := [...]*Contract{V2: &chain.V2Factory, V3: &chain.V3Factory, V4: &chain.PoolManager}
	keyOf := map[Address]string{}
	for protocol, typed := range [...]*contractText{V2: text.V2Factory, V3: text.V3Factory, V4: text.PoolManager} {
		if typed == nil {
			continue
		}
		key, c := chainKeyOf[protocol], contracts[protocol]
		if err := parseHex(c.Address[:], typed.Address); err != nil {
			return fmt.Errorf("%s: address: %w", key, err)
		}
		if c.Address == (Address{}) {
			return fmt.Errorf("%s: the address is zero; leave the key out if the chain has no such contract", key)
		}
		if other, taken := keyOf[c.Address]; taken {
			return fmt.Errorf("%s and %s have the same address", other, key)
		}
		keyOf[c.Address], c.StartBlock = key, uint64(typed.StartBlock)
	}
	if len(keyOf) == 0 {
		return errors.New("the chain has none of v2_factory, v3_factory and pool_manager")
	}
	return nil
}
