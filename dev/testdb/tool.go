package testdb

import (
	"bytes"
	_ "embed"
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

//go:embed tool.sh
var toolScript string

// Tool returns the path of a program that tool.sh knows, such as "grpcurl". The first call on a
// machine installs it.
func Tool(t testing.TB, name string) string {
	t.Helper()
	return must(toolPath(name, ""))(t)
}

func toolPath(name string, version string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("bash", "-c", toolScript, "tool.sh", name)
	cmd.Args = append(cmd.Args, strings.Fields(version)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("install %s: %w\n%s", name, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
