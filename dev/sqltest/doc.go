// Package sqltest loads modules that emit DatabaseChanges into tables that SQL has made, with the real binary and a real PostgreSQL.
//
// The tests with the build tag outside need programs and packages that are not the project's: see outside_test.go.
package sqltest
