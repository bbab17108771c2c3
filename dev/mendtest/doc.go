// Package mendtest has the tests of a dataset that lives on: proved, upgraded, reloaded and dropped, by the binary.
package mendtest
