// Package docstest checks that whatever points into the manual leads somewhere: its own
// links, and the pages that messages and comments name. Package e2e runs its commands.
package docstest
