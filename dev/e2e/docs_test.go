package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	link       = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug  = regexp.MustCompile(`[^a-z0-9 _-]`)
)

func readText(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func pages(t *testing.T) (paths []string) {
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		found, err := filepath.Glob(filepath.Join(harness.Root(), pattern))
		require.NoError(t, err)
		paths = append(paths, found...)
	}
	require.Greater(t, len(paths), 10)
	return paths
}

func commandsOf(t *testing.T, page string) (lines []string) {
	for _, block := range shellBlock.FindAllStringSubmatch(readText(t, page), -1) {
		lines = append(lines, strings.Split(strings.TrimSpace(strings.ReplaceAll(block[1], "\\\n", "")), "\n")...)
	}
	return lines
}

// shell is a reader's terminal, with weir and grpcurl on its PATH.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T, env ...string) *shell {
	weir := harness.Command(t)
	path := strings.Join([]string{filepath.Dir(weir.Path), filepath.Dir(testdb.Tool(t, "grpcurl")), os.Getenv("PATH")}, ":")
	return &shell{t, weir.Dir, slices.Concat(weir.Env, env, []string{"PATH=" + path, "HOME=" + t.TempDir(), "XDG_CONFIG_HOME="})}
}

func (s *shell) start(line string) *harness.Process {
	cmd := exec.Command("bash", "-c", "exec "+line)
	cmd.Dir, cmd.Env = s.dir, s.env
	return harness.StartCommand(s.t, cmd)
}

func TestTheManualsCommandsRun(t *testing.T) {
	t.Parallel()
	for page, shown := range map[string][]string{
		"operating.md":            {"held     100-149", "held     0-1000"},
		"constraints.md":          {"absent   orders.orders_pk", "11 done, 0 failed", `"message": "built orders.orders_pk`, `"complete": true`, `"message": "dropped orders.orders_pk`},
		"access.md":               {"No datasets", "weir.loader.v1.ConstraintsService"},
		"from-substreams-sink.md": {`"rows":1000`},
	} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			chain := startOrders(t, 1000)
			ports := strings.NewReplacer("127.0.0.1:7474", harness.FreeAddr(t), "127.0.0.1:7475", harness.FreeAddr(t))
			sh := newShell(t, "DSN="+testdb.Postgres(t), "ENDPOINT="+chain.Endpoint())
			loaderCert, loaderKey := harness.Certificate(t)
			clientCert, clientKey := harness.Certificate(t)
			for name, path := range map[string]string{
				"my.spkg": chain.pkg, "loader.crt": loaderCert, "loader.key": loaderKey, "ca.crt": loaderCert,
				"client.crt": clientCert, "client.key": clientKey, "clients.crt": clientCert,
			} {
				require.NoError(t, os.Symlink(path, filepath.Join(sh.dir, name)))
			}

			var printed strings.Builder
			for _, line := range commandsOf(t, filepath.Join(harness.Root(), "docs", page)) {
				line = ports.Replace(line)
				if variables, ok := strings.CutPrefix(line, "export "); ok {
					sh.env = append(sh.env, strings.Fields(variables)...)
				} else if command, ok := strings.CutSuffix(line, " &"); ok {
					p := sh.start(command + " --log-level debug")
					p.Until("it serves, or is at the head", func() bool {
						return strings.Contains(p.Stderr(), "listening") || strings.Contains(p.Stderr(), `"next_block":1001`)
					})
				} else {
					p := sh.start(line)
					p.Succeeds()
					printed.WriteString(p.Stdout() + p.Stderr())
				}
			}
			for _, text := range shown {
				require.Contains(t, printed.String(), text)
			}
		})
	}
}

// The other pages' commands need a provider or a cluster, or are run by the tests of their subject.
func TestEveryDocumentedCommandHasItsFlags(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	for _, page := range pages(t) {
		for _, line := range commandsOf(t, page) {
			if command := regexp.MustCompile(`^weir [^#&|>]*`).FindString(line); command != "" {
				p := sh.start(command + " --help")
				p.Succeeds()
				require.Contains(t, p.Stdout(), "  weir "+strings.Fields(command)[1]+" ", "%s: %s", page, line)
			}
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		for _, found := range link.FindAllStringSubmatch(readText(t, page), -1) {
			target, anchor := page, found[2]
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(page), found[1])
			}
			_, err := os.Stat(target)
			require.NoError(t, err, page)
			if anchor == "" {
				continue
			}
			var anchors []string
			for _, title := range heading.FindAllStringSubmatch(readText(t, target), -1) {
				anchors = append(anchors, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			require.Contains(t, anchors, anchor, "%s links to %s", page, found[0])
		}
	}
}
