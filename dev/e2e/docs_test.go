package e2e

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/dbchanges"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
)

var (
	commandBlock = regexp.MustCompile("(?s)```(sh|console)\n(.*?)```")
	prompt       = regexp.MustCompile(`(?m)^\$ `)
	// varying is what differs between two runs: a time, a duration, or a spool's id.
	varying = regexp.MustCompile(`time=\S+|\b\d[\d.]*m?s\b|\b[A-Z2-7]{26}\b`)
	// fleeting is what a terminal does not keep: control codes, and the progress display.
	fleeting       = regexp.MustCompile(`\r|\x1b\[[\d;?]*[A-Za-z]|(?:stream|spool|provider) +\[[=>-]*\].*\n`)
	trailingSpaces = regexp.MustCompile(`(?m) +$`)
)

func readText(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// example is a command of the manual. One from a console block comes with what it prints.
type example struct {
	command, output string
	transcript      bool
}

func examplesOf(t *testing.T, page string) (examples []example) {
	for _, block := range commandBlock.FindAllStringSubmatch(readText(t, page), -1) {
		text := strings.NewReplacer("\\\n", "", "\n> ", " ").Replace(block[2])
		if block[1] == "sh" {
			for line := range strings.Lines(text) {
				examples = append(examples, example{command: strings.TrimSpace(line)})
			}
			continue
		}
		for _, typed := range prompt.Split(text, -1)[1:] {
			command, output, _ := strings.Cut(typed, "\n")
			examples = append(examples, example{command, output, true})
		}
	}
	return examples
}

func steady(text string) string {
	return strings.TrimRight(trailingSpaces.ReplaceAllString(varying.ReplaceAllString(text, "?"), ""), "\n") + "\n"
}

// shows reports whether printed is e's output, in which … is the rest of a line, or alone any lines.
func (e example) shows(printed string) bool {
	var pattern strings.Builder
	for line := range strings.Lines(regexp.QuoteMeta(steady(e.output))) {
		if line == "…\n" {
			line = `(?:.*\n)+`
		}
		pattern.WriteString(strings.ReplaceAll(line, "…", ".*"))
	}
	return regexp.MustCompile("^" + pattern.String() + "$").MatchString(steady(printed))
}

// shell is a reader's, with weir, psql and grpcurl on its PATH.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T, env ...string) *shell {
	weir := harness.Command(t)
	path := strings.Join([]string{filepath.Dir(weir.Path), filepath.Dir(testdb.Psql(t)), filepath.Dir(testdb.Tool(t, "grpcurl")), os.Getenv("PATH")}, ":")
	return &shell{t, weir.Dir, slices.Concat(weir.Env, env, []string{"PATH=" + path, "HOME=" + t.TempDir(), "XDG_CONFIG_HOME=", "PSQL_PAGER=cat"})}
}

func (s *shell) command(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bash", "-c", "exec "+line)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

func (s *shell) start(line string) *harness.Process {
	return harness.StartCommand(s.t, s.command(s.t.Context(), line))
}

// inTerminal returns what a command leaves on the screen, and its exit code.
func (s *shell) inTerminal(line string) (string, int) {
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Patience)
	defer cancel()
	cmd := s.command(ctx, line)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 120})
	require.NoError(s.t, err)
	defer terminal.Close()
	drawn, _ := io.ReadAll(terminal) // A terminal ends in an error, once nobody holds its other side.
	_ = cmd.Wait()                   // The exit code says how it ended.
	return fleeting.ReplaceAllString(string(drawn), ""), cmd.ProcessState.ExitCode()
}

// follow types a page's examples in turn, and returns all that they printed.
func (s *shell) follow(examples []example, places *strings.Replacer) (all string) {
	var loader *harness.Process
	for _, e := range examples {
		line := places.Replace(e.command)
		background := strings.TrimSuffix(line, "&") + "--log-level debug"
		switch {
		case line == "go install ./cmd/weir": // The harness has built it.
		case strings.HasPrefix(line, "export "):
			s.env = append(s.env, strings.Fields(line)[1:]...)
		case strings.HasPrefix(line, "weir loader "):
			loader = s.start(background)
			loader.Logs("listening")
		case strings.HasSuffix(line, "&"):
			head := regexp.MustCompile(`"added":"(\d+-)?1000"`)
			s.start(background).Until("the head is loaded", func() bool { return head.MatchString(loader.Stderr()) })
		default:
			printed, code := s.inTerminal(line)
			require.Equal(s.t, strings.Contains("\n"+e.output, "\nweir: "), code != 0, "%s exited with %d:\n%s", line, code, printed)
			assert.True(s.t, !e.transcript || e.shows(printed), "%s\nthe page shows:\n%s\nit printed:\n%s", line, e.output, printed)
			all += printed
		}
	}
	return all
}

func TestTheManualsCommandsRun(t *testing.T) {
	t.Parallel()
	for page, want := range map[string]struct {
		// onlyTranscripts leaves out the sh blocks, which need a real chain or a node.
		onlyTranscripts bool
		// sqlPackage makes my.spkg one with a schema.sql.
		sqlPackage bool
		// printed is besides what the page shows.
		printed []string
	}{
		"getting-started.md": {printed: []string{"blocks=500 rows=5000"}},
		"operating.md":       {},
		"constraints.md":     {printed: []string{`"message": "built orders.orders_pk`, `"complete": true`, `"message": "dropped orders.orders_pk`}},
		"access.md":          {printed: []string{"weir.loader.v1.ConstraintsService"}},
		"observing.md":       {},
		"sql-packages.md":    {sqlPackage: true},
		"streaming.md":       {onlyTranscripts: true},
		"tables.md":          {onlyTranscripts: true},
		"verify.md":          {onlyTranscripts: true},
	} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			orders, dsn := startOrders(t, 1000), testdb.Postgres(t)
			chain, pkg := orders.Server, orders.pkg
			if want.sqlPackage {
				payload := dbchanges.Payload(dbchanges.Generator{Rows: 3, Keys: 20}.Mixed)
				chain, pkg = scripted.Start(t, scripted.Options{First: 1, Head: 1000, Payload: payload}), dbchanges.WritePackage(t, dbchanges.Schema)
			}
			places := strings.NewReplacer("postgres://weir@localhost/weir", dsn, "HOST:443", chain.Endpoint(),
				"127.0.0.1:7474", harness.FreeAddr(t), "127.0.0.1:7475", harness.FreeAddr(t), "127.0.0.1:9102", harness.FreeAddr(t))
			sh := newShell(t, "DSN="+dsn, "ENDPOINT="+chain.Endpoint())
			loaderCert, loaderKey := harness.Certificate(t)
			clientCert, clientKey := harness.Certificate(t)
			for name, path := range map[string]string{
				"my.spkg": pkg, "deploy": filepath.Join(harness.Root(), "deploy"),
				"loader.crt": loaderCert, "loader.key": loaderKey, "ca.crt": loaderCert,
				"client.crt": clientCert, "client.key": clientKey, "clients.crt": clientCert,
			} {
				require.NoError(t, os.Symlink(path, filepath.Join(sh.dir, name)))
			}

			examples := slices.DeleteFunc(examplesOf(t, filepath.Join(harness.Root(), "docs", page)), func(e example) bool { return want.onlyTranscripts && !e.transcript })
			require.NotEmpty(t, examples)
			printed := sh.follow(examples, places)
			for _, text := range want.printed {
				assert.Contains(t, printed, text)
			}
		})
	}
}

// The other commands need a provider or a cluster, or are run by the tests of their subject.
func TestEveryDocumentedCommandHasItsFlags(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		pages, err := filepath.Glob(filepath.Join(harness.Root(), pattern))
		require.NoError(t, err)
		require.NotEmpty(t, pages)
		for _, page := range pages {
			for _, e := range examplesOf(t, page) {
				if command := regexp.MustCompile(`^weir [^#&|>]*`).FindString(e.command); command != "" {
					p := sh.start(command + " --help")
					p.Succeeds()
					require.Contains(t, p.Stdout(), "  weir "+strings.Fields(command)[1]+" ", "%s: %s", page, e.command)
				}
			}
		}
	}
}
