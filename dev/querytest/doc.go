// Package querytest tests what reads a dataset back: the pool-state views, `weir pool`,
// `weir verify` and `weir audit`. The test chain's contracts give the expected values.
package querytest
