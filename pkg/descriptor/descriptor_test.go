package descriptor_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/descriptor"
)

func TestMessagesListsEachOnceAndTheNearestFirst(t *testing.T) {
	root := prototest.Message(t, `message Out { A a = 1; map<string, B> bs = 2; A again = 3; }
		message A { Out back = 1; C c = 2; } message B {} message C {} message Unused {}`, "Out")
	var names []string
	for _, message := range descriptor.Messages(root) {
		names = append(names, string(message.Name()))
	}
	assert.Equal(t, []string{"Out", "A", "BsEntry", "C", "B"}, names)
}

func TestCases(t *testing.T) {
	for name, want := range map[string]string{
		"ERC20Transfer": "erc20_transfer", "NFTSale": "nft_sale", "sqrtPriceX96": "sqrt_price_x96", "amount0In": "amount0_in", "as_it_is": "as_it_is",
	} {
		assert.Equal(t, want, descriptor.SnakeCase(name))
	}
	for name, want := range map[string]string{"erc20_transfer": "Erc20Transfer", "_a--b.c é": "ABCÉ", "": ""} {
		assert.Equal(t, want, descriptor.PascalCase(name))
	}
}
