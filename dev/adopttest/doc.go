// Package adopttest tests the move from `substreams sink`, and the way back.
package adopttest
