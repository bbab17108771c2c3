// Package streamtest tests streaming against the scripted server: the client
// alone, and the weir binary with a real database.
package streamtest
