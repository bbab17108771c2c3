package databasetest

import (
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/prototest"
)

func TestMain(m *testing.M) {
	// Most of these tests' time goes into waiting.
	if err := flag.Set("test.parallel", "32"); err != nil {
		panic(err)
	}
	testdb.Main(m)
}

const itemProto = `message Item { option (schema.table) = {name: "items"}; string id = 1 [(schema.field).primary_key = true]; int64 n = 2; }`

// chain is a provider whose module gives each block one row of the table items.
type chain struct {
	*scripted.Server
	t   *testing.T
	pkg string
}

func startChain(t *testing.T, head uint64) chain {
	item := prototest.Message(t, itemProto, "Item")
	server := scripted.Start(t, scripted.Options{Head: head, FinalityLag: 5, Payload: func(number uint64, fork int) []byte {
		return prototest.Wire(t, item, fmt.Sprintf(`id: "%d/%d" n: %[1]d`, number, fork))
	}})
	return chain{server, t, scripted.WritePackage(t, item, 0)}
}

func (c chain) sink(dsn string, more ...string) *harness.Process {
	return harness.Start(c.t, append([]string{"sink", c.pkg, "-e", c.Endpoint(), "--dsn", dsn}, more...)...)
}

func (c chain) setUp(dsn string, more ...string) {
	c.t.Helper()
	harness.Run(c.t, append([]string{"setup", c.pkg, "--dsn", dsn}, more...)...)
}

// isIn reports whether a table has exactly the rows of the blocks below stop.
func (c chain) isIn(dsn, table string, stop uint64) bool {
	var want [][]string
	for n := range stop {
		want = append(want, []string{fmt.Sprintf("%d/%d", n, c.Canonical(n).Fork)})
	}
	got, err := harness.TryQuery(c.t.Context(), dsn, "SELECT id FROM "+table+" ORDER BY n")
	return err == nil && fmt.Sprint(got) == fmt.Sprint(want)
}

func (c chain) awaitHead(p *harness.Process, dsn string) {
	c.t.Helper()
	until(p, "the head is loaded", func() bool { return c.isIn(dsn, "items", c.Head()+1) })
}

func (c chain) blocksSent() (n int) {
	for _, r := range c.Requests() {
		n += len(r.Sent)
	}
	return n
}

// until polls slowly, since many tests wait at once.
func until(p *harness.Process, what string, condition func() bool) {
	p.Until(what, func() bool {
		if condition() {
			return true
		}
		time.Sleep(300 * time.Millisecond)
		return false
	})
}

func edited(t *testing.T, dsn string, edit func(*url.URL)) string {
	u, err := url.Parse(dsn)
	require.NoError(t, err)
	edit(u)
	return u.String()
}

func parts(t *testing.T, dsn string) (address, database string) {
	u, err := url.Parse(dsn)
	require.NoError(t, err)
	return u.Host, strings.TrimPrefix(u.Path, "/")
}

// onInsert runs body before each row goes into items, on PostgreSQL.
func onInsert(t *testing.T, dsn, body string) {
	harness.Query(t, dsn, `CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN `+body+`; RETURN NEW; END $$;
		CREATE TRIGGER meddle BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION meddle()`)
}

// hold runs statements in a transaction of the application "report", and leaves that open.
func hold(t *testing.T, dsn, statements string) (pid uint32, release func()) {
	conn, err := pgx.Connect(t.Context(), dsn+"&application_name=report")
	require.NoError(t, err)
	_, err = conn.Exec(t.Context(), "BEGIN; "+statements)
	require.NoError(t, err)
	return conn.PgConn().PID(), func() { require.NoError(t, conn.Close(t.Context())) }
}

// documented returns the SQL block of a page that has some words in it.
func documented(t *testing.T, page, words string) string {
	text, err := os.ReadFile(filepath.Join(harness.Root(), "docs", page))
	require.NoError(t, err)
	for _, block := range strings.Split(string(text), "```sql\n")[1:] {
		if block, _, _ = strings.Cut(block, "```"); strings.Contains(block, words) {
			return block
		}
	}
	require.FailNow(t, "no such block", "%s has no SQL with %q", page, words)
	return ""
}

// onDemo is a command over the demo's recording.
func onDemo(command string, more ...string) []string {
	demo := filepath.Join(harness.Root(), "deploy", "demo")
	return append([]string{command, "pool-state", "--chain", filepath.Join(demo, "chain.yaml"), "--blocks", filepath.Join(demo, "blocks", "0000000000.dbin.zst")}, more...)
}
