// Package graph finds what can be reached in a directed graph, which may have
// cycles: the files that a file imports, or the modules that a module reads.
//
//	for _, path := range graph.Reach(importsOf, "main.proto") {
//		link(path) // after all that it imports
//	}
package graph

// Reach lists roots and all that next leads to from them, each once. A node comes
// after those that next gives for it, unless they lead back to it, and otherwise in the order found.
func Reach[T comparable](next func(T) []T, roots ...T) (reached []T) {
	seen := map[T]bool{}
	var visit func([]T)
	visit = func(nodes []T) {
		for _, node := range nodes {
			if !seen[node] {
				seen[node] = true
				visit(next(node))
				reached = append(reached, node)
			}
		}
	}
	visit(roots)
	return reached
}
