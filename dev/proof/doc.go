// Package proof tests pkg/poolstate against the real Uniswap contracts. Every
// expected value comes from the test chain: a getter, a storage word, or the
// traffic generator's own tally.
package proof
