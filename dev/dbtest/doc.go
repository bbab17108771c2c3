// Package dbtest is the one suite that every database passes. It calls the Database interface
// directly, against real servers.
//
// The interface's comments are its contract, and each of their sentences is the name of one case
// here. A test fails if either has a sentence that the other lacks. A paragraph that begins with
// "The caller" is the caller's side of the contract, and has no case.
//
// To test another database, add it to the table in databases_test.go. To run some cases:
//
//	go test ./dev/dbtest -run 'TestContract/postgres/Apply/An_undo'
package dbtest
