// Package e2e tests the weir binary as its users run it.
package e2e

import (
	"testing"

	"github.com/weir-data/weir/dev/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }
