package testchain

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/params"
	"github.com/holiman/uint256"
)

// Node is a JSON-RPC endpoint over a chain. It answers eth_chainId, eth_blockNumber,
// eth_getBlockByNumber, eth_getStorageAt and eth_call, singly or in batches, in
// go-ethereum's words. A block is named by number, tag or hash.
type Node struct {
	Chain *Chain
	// PrunedBelow is the first block whose state the node still has.
	PrunedBelow uint64
	// GasCap is the gas of a call that has no recipient, and so runs its data. The default is go-ethereum's.
	GasCap uint64
}

type rpcRequest struct {
	ID     json.RawMessage
	Method string
	Params []json.RawMessage
}

type rpcResponse struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Result  any             `json:"result,omitempty"`
	Error   *rpcError       `json:"error,omitempty"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *rpcError) Error() string { return e.Message }

func (n *Node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var (
		one   rpcRequest
		batch []rpcRequest
		reply any
	)
	switch {
	case json.Unmarshal(body, &one) == nil:
		reply = n.respond(one)
	case json.Unmarshal(body, &batch) == nil:
		// The protocol lets a batch be answered in any order, so clients must go by id.
		var responses []rpcResponse
		for _, request := range slices.Backward(batch) {
			responses = append(responses, n.respond(request))
		}
		reply = responses
	default:
		reply = rpcResponse{Version: "2.0", Error: &rpcError{-32700, "parse error"}}
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(must(json.Marshal(reply)))
}

func (n *Node) respond(request rpcRequest) rpcResponse {
	response := rpcResponse{Version: "2.0", ID: request.ID}
	result, err := n.answer(request)
	if err == nil {
		response.Result = result
	} else if !errors.As(err, &response.Error) {
		response.Error = &rpcError{-32000, err.Error()}
	}
	return response
}

func (n *Node) answer(request rpcRequest) (any, error) {
	switch request.Method {
	case "eth_chainId":
		return hexutil.Uint64(ID), nil
	case "eth_blockNumber":
		return hexutil.Uint64(n.Chain.Head().Number), nil
	case "eth_getBlockByNumber":
		return n.header(request)
	case "eth_getStorageAt":
		return n.storage(request)
	case "eth_call":
		return n.call(request)
	}
	return nil, &rpcError{-32601, fmt.Sprintf("the method %s does not exist/is not available", request.Method)}
}

func (n *Node) header(request rpcRequest) (any, error) {
	var name blockName
	if err := request.bind(&name, new(bool)); err != nil {
		return nil, err
	}
	b := n.find(name)
	if b == nil {
		return json.RawMessage("null"), nil
	}
	return map[string]any{"number": hexutil.Uint64(b.Number), "hash": b.Hash, "parentHash": b.Parent, "timestamp": hexutil.Uint64(b.Time.Unix())}, nil
}

func (n *Node) storage(request rpcRequest) (any, error) {
	var (
		address common.Address
		key     string
		name    blockName
	)
	if err := request.bind(&address, &key, &name); err != nil {
		return nil, err
	}
	b, err := n.withState(name)
	if err != nil {
		return nil, err
	}
	return b.Storage(address, common.HexToHash(key)), nil
}

func (n *Node) call(request rpcRequest) (any, error) {
	var (
		call struct {
			From        common.Address
			To          *common.Address
			Data, Input hexutil.Bytes
		}
		name blockName
	)
	if err := request.bind(&call, &name); err != nil {
		return nil, err
	}
	b, err := n.withState(name)
	if err != nil {
		return nil, err
	}
	if call.Input == nil {
		call.Input = call.Data
	}
	m := newMachine(b)
	defer m.evm.Release()
	if call.To != nil {
		output, err := m.transact(m.evm, call.From, *call.To, call.Input)
		return hexutil.Bytes(output), err
	}
	if len(call.Input) > params.MaxInitCodeSize {
		return nil, vm.ErrMaxInitCodeSizeExceeded
	}
	m.state.Prepare(m.evm.GetRules(), call.From, common.Address{}, nil, nil, nil)
	output, _, _, err := m.evm.Create(call.From, call.Input, vm.NewGasBudget(cmp.Or(n.GasCap, 50_000_000), 0), new(uint256.Int))
	return hexutil.Bytes(output), err
}

func (n *Node) withState(name blockName) (*Block, error) {
	b := n.find(name)
	switch {
	case b == nil:
		return nil, errors.New("header not found")
	case b.Number < n.PrunedBelow:
		return nil, fmt.Errorf("missing trie node %x (path ) state %s is not available", b.root, b.root)
	}
	return b, nil
}

func (n *Node) find(name blockName) *Block {
	switch name {
	case "latest":
		return n.Chain.Head()
	case "finalized":
		return n.Chain.Blocks[n.Chain.Head().LastFinal()]
	}
	if number, err := hexutil.DecodeUint64(string(name)); err == nil && number <= n.Chain.Head().Number {
		return n.Chain.Blocks[number]
	}
	hash := common.FromHex(string(name))
	if i := slices.IndexFunc(n.Chain.Blocks, func(b *Block) bool { return bytes.Equal(b.Hash[:], hash) }); i >= 0 {
		return n.Chain.Blocks[i]
	}
	return nil
}

// blockName is a tag, a number or a hash, also from EIP-1898's object.
type blockName string

func (b *blockName) UnmarshalJSON(data []byte) error {
	var object struct{ BlockHash, BlockNumber string }
	if json.Unmarshal(data, &object) != nil {
		return json.Unmarshal(data, (*string)(b))
	}
	*b = blockName(object.BlockHash + object.BlockNumber)
	return nil
}

func (r rpcRequest) bind(targets ...any) error {
	if len(r.Params) != len(targets) {
		return &rpcError{-32602, fmt.Sprintf("want %d arguments, got %d", len(targets), len(r.Params))}
	}
	for i, target := range targets {
		if err := json.Unmarshal(r.Params[i], target); err != nil {
			return &rpcError{-32602, fmt.Sprintf("invalid argument %d: %v", i, err)}
		}
	}
	return nil
}
