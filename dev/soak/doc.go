// Package soak holds the fault test: real processes load a moving chain while
// a seeded series of faults hits them, and must end with an undisturbed run's tables.
//
// `make test` runs each fault once on each database, and `make soak` runs a thousand.
package soak
