package graph_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/graph"
)

func TestReachAgreesWithTheTransitiveClosure(t *testing.T) {
	const size = 8
	for seed := range uint64(1000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var (
			edges [size][]int
			leads [size][size]bool
		)
		for range rng.IntN(2 * size) {
			from, to := rng.IntN(size), rng.IntN(size)
			edges[from], leads[from][to] = append(edges[from], to), true
		}
		for via := range size {
			for from := range size {
				for to := range size {
					leads[from][to] = leads[from][to] || leads[from][via] && leads[via][to]
				}
			}
		}
		a, b := rng.IntN(size), rng.IntN(size)
		var want []int
		for node := range size {
			if node == a || node == b || leads[a][node] || leads[b][node] {
				want = append(want, node)
			}
		}
		got := graph.Reach(func(node int) []int { return edges[node] }, a, b)
		require.ElementsMatch(t, want, got, "seed %d", seed)
		for i, from := range got {
			for _, to := range edges[from] {
				require.True(t, slices.Index(got, to) < i || leads[to][from], "seed %d", seed)
			}
		}
	}
}
