package rows

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/protofile"
)

// tokens is proto2, in which the protobuf library writes any bytes as a string.
const tokens = `syntax = "proto2";
	message Out { option (schema.table) = {name: "tokens"};
	  optional string name = 1; repeated string tags = 2; optional Note note = 3 [(schema.field).inline = true]; map<string, string> links = 4; }
	message Note { optional string text = 1; }`

func TestTextThatIsNotUTF8StopsTheRunUntilItsColumnIsLossy(t *testing.T) {
	s := serveText(t, tokens, `name: "MKR\0\0"`, `name: "a\xff"`, `tags: "b\xff"`, `note {text: "c\xff"}`, `links {key: "k" value: "d\xff"}`)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		db, command := target{dsn: dsn}, s.sink(dsn, "5", "--spool-dir", t.TempDir())
		for i, c := range [][2]string{{"name", "Out.name"}, {"tags", "Out.tags"}, {"note", "Note.text"}, {"links", "Out.LinksEntry.value"}} {
			assert.Regexp(t, fmt.Sprintf(`block %d: .*field test.%s holds .* --lossy-text tokens.%s `, i+1, c[1], c[0]), harness.Fail(t, command...))
			assert.Equal(t, fmt.Sprint(i+1), harness.Value(t, dsn, "SELECT count(*) FROM tokens"))
			command = append(command, "--lossy-text", "tokens."+c[0])
		}
		harness.Run(t, command...)
		assert.Equal(t, [][]string{{"MKR"}, {"a\ufffd"}, {"b\ufffd"}, {"c\ufffd"}, {"d\ufffd"}}, db.query(t, "SELECT "+db.either(
			"concat(name, tags[1], note->>'text', links->>'k')",
			`concat(ifNull(name, ''), tags[1], ifNull("note.text"[1], ''), "links.value"[1])`)+" FROM tokens ORDER BY _block_number_"))
	})
}

func TestARepairKnowsTheLossyColumnsOfEveryRun(t *testing.T) {
	s := serveText(t, tokens, `name: "clean"`, `name: "a\xff"`, `tags: "b\xff"`)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		harness.Run(t, s.sink(dsn, "1")...)
		harness.Run(t, s.sink(dsn, "2", "--lossy-text", "tokens.name")...)
		harness.Run(t, s.sink(dsn, "3", "--lossy-text", "tokens.tags")...)
		before := harness.Dump(t, dsn, "")
		target{dsn: dsn}.eraseBlock(t, "tokens", "1")
		target{dsn: dsn}.eraseBlock(t, "tokens", "2")
		harness.Run(t, "verify", "--dsn", dsn, "--repair", "-e", s.endpoint, "--lossy-text", "tokens.note")
		harness.RequireSame(t, before, harness.Dump(t, dsn, ""))
	})
}

func TestInspectTreatsTextAsARunDoes(t *testing.T) {
	s := serveText(t, tokens, `name: "a\xff\0"`)
	assert.Contains(t, harness.Fail(t, s.command("inspect", "-t", "1")...), "field test.Out.name holds")
	assert.Contains(t, harness.Fail(t, s.command("inspect", "-t", "1", "--lossy-text", "tokens.nam")...), "--lossy-text: there is no column")
	run := harness.Start(t, s.command("inspect", "-t", "1", "--lossy-text", "tokens.name")...)
	run.Succeeds()
	assert.Contains(t, run.Stdout(), "\"name\":\"a\ufffd\"")
	assert.Contains(t, run.Stderr(), `"msg":"text mended in this run","table":"tokens","column":"name","dropped_nuls":1,"replaced_bytes":1}`)
	assert.Contains(t, harness.Fail(t, "setup", "pool-state", "--print", "--lossy-text", "a.b"), "--lossy-text has no effect on pool-state")
}

func TestMendedTextIsCountedByColumn(t *testing.T) {
	// One block is large enough to be written apart from the others.
	large := `name: "\0" tags: "` + strings.Repeat("x", 1<<20) + `"`
	s := serveText(t, tokens, `name: "clean"`, `name: "a\0\0" tags: ["\xff\xfe", "\0"]`, large, `tags: "\xfd"`)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		run := harness.Start(t, s.sink(dsn, "4", "--lossy-text", "tokens.tags", "--lanes", "2")...)
		run.Succeeds()
		for column, want := range map[string]string{"name": `"dropped_nuls":3,"replaced_bytes":0}`, "tags": `"dropped_nuls":1,"replaced_bytes":3}`} {
			_, total, _ := strings.Cut(run.Stderr()[max(strings.LastIndex(run.Stderr(), `in this run","table":"tokens","column":"`+column), 0):], column+`",`)
			assert.True(t, strings.HasPrefix(total, want), "the last total of %s:\n%s", column, run.Stderr())
		}

		// A repair finds the lossy column in the dataset's settings.
		before := harness.Dump(t, dsn, "")
		target{dsn: dsn}.eraseBlock(t, "tokens", "1")
		harness.Run(t, "verify", "--dsn", dsn, "--repair", "-e", s.endpoint)
		harness.RequireSame(t, before, harness.Dump(t, dsn, ""))
	})
}

func TestMendedTextIsReportedWhileARunGoesOn(t *testing.T) {
	s, addr := serveText(t, tokens, `name: "clean"`, `name: "a\0\0"`, `name: "\0" tags: "\xff\xfe"`), harness.FreeAddr(t)
	run := harness.Start(t, s.command("sink", "--dsn", testdb.Postgres(t), "--schema", "s", "--lossy-text", "tokens.tags", "--prometheus-addr", addr)...)
	run.Logs(`is being mended","table":"tokens","column":"tags","dropped_nuls":0,"replaced_bytes":2,"block":2}`)
	assert.Contains(t, run.Stderr(), `is being mended","table":"tokens","column":"name","dropped_nuls":2,"replaced_bytes":0,"block":1}`)
	assert.Equal(t, 2, strings.Count(run.Stderr(), "is being mended"))
	want := [][]string{{`column="name"`, `how="dropped_nul"`, "} 3\n"}, {`column="tags"`, `how="replaced"`, "} 2\n"}}
	run.Until("the counts are exported", func() bool {
		resp, err := http.Get("http://" + addr + "/metrics")
		require.NoError(t, err)
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		for line := range strings.Lines(string(text)) {
			want = slices.DeleteFunc(want, func(parts []string) bool {
				parts = append(parts, "weir_extractor_mended_text_bytes_total{", `schema="s"`, `table="tokens"`)
				return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
			})
		}
		return len(want) == 0
	})
}

func TestTextInDatabaseChanges(t *testing.T) {
	source := filepath.Join(t.TempDir(), "database.proto")
	require.NoError(t, os.WriteFile(source, []byte(`syntax = "proto2"; package sf.substreams.sink.database.v1;
		message DatabaseChanges { repeated Change changes = 1; }
		message Change { optional string table = 1; optional int32 operation = 4; repeated Field fields = 5; }
		message Field { optional string name = 1; optional string value = 2; }`), 0o600))
	file, err := protofile.Compile(t.Context(), source, nil)
	require.NoError(t, err)
	var blocks []string
	for _, field := range []string{`"name" value: "a\xff"`, `"tags" value: '["b\xff"]'`, `"note" value: '{"text": "c\xff"}'`} {
		blocks = append(blocks, `changes {table: "token" operation: 1 fields {name: `+field+`}}`)
	}
	s := serve(t, file.Messages().Get(0), wires(t, file.Messages().Get(0), blocks...)...)
	tables := saveProto(t, `message Token { string name = 1; repeated string tags = 2; Note note = 3; } message Note { string text = 1; }`)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		db, command := target{dsn: dsn}, s.sink(dsn, "3", "--proto-file-override", tables)
		for _, column := range []string{"token.name", "token.tags", "token.note"} {
			assert.Contains(t, harness.Fail(t, command...), "--lossy-text "+column)
			command = append(command, "--lossy-text", column)
		}
		harness.Run(t, command...)
		assert.Equal(t, [][]string{{"a\ufffd"}, {"b\ufffd"}, {"c\ufffd"}},
			db.query(t, "SELECT concat(name, tags[1], "+db.either("note->>'text'", `"note.text"[1]`)+") FROM token ORDER BY _block_number_"))
	})
}
