// Package rows tests that what a module emits is what the databases hold: every type, name and write mode, through
// the real extractor and loader.
package rows
