package spkg_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	pb "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/weir-data/weir/pkg/spkg"
)

// The output's file comes before its import, a well-known import is left out,
// and an unrelated file does not resolve: real packages have all three.
const tokens = `
proto_files { name: "out.proto" package: "t" syntax: "proto3" dependency: ["kind.proto", "google/protobuf/timestamp.proto"]
  message_type { name: "Out"
    field { name: "kind" number: 1 type: TYPE_ENUM type_name: ".t.Kind" }
    field { name: "at" number: 2 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
    field { name: "next" number: 3 type: TYPE_MESSAGE type_name: ".t.Out" } } }
proto_files { name: "kind.proto" package: "t" syntax: "proto3"
  enum_type { name: "Kind" value { name: "NONE" number: 0 } value { name: "MINT" number: 1 } } }
proto_files { name: "broken.proto" dependency: "absent.proto" }
package_meta { name: "tokens" version: "v1.0.0" }
network: "mainnet"
networks { key: "mainnet" value { params { key: "events" value: "0xaa" } } }
networks { key: "base" value { params { key: "events" value: "0xbb" } initialBlocks { key: "out" value: 70 } } }
modules {
  binaries { type: "wasm/rust-v1" content: "unused" }
  binaries { type: "wasm/rust-v1" content: "code" }
  modules { name: "other" kind_map { output_type: "proto:t.Missing" } inputs { source { type: "Block" } } }
  modules { name: "out" binary_index: 1 initial_block: 7 kind_map { output_type: "proto:t.Out" } inputs { store { module_name: "totals" } } }
  modules { name: "events" binary_index: 1 kind_map { output_type: "proto:t.Out" } inputs { params {} } inputs { source { type: "Block" } } }
  modules { name: "totals" binary_index: 1 kind_store { value_type: "bigint" } inputs { map { module_name: "events" } } }
}`

// message parses tokens after replacing each old string with the new one after it.
func message(t *testing.T, oldnew ...string) *pb.Package {
	t.Helper()
	m := new(pb.Package)
	require.NoError(t, prototext.Unmarshal([]byte(strings.NewReplacer(oldnew...).Replace(tokens)), m))
	return m
}

func build(t *testing.T, oldnew ...string) *spkg.Package {
	t.Helper()
	p, err := spkg.New(message(t, oldnew...))
	require.NoError(t, err)
	return p
}

func encoded(t *testing.T) []byte {
	t.Helper()
	data, err := build(t).Marshal()
	require.NoError(t, err)
	return data
}

func TestLoad(t *testing.T) {
	data := encoded(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/t.spkg", "/v1/packages/tokens/v1.0.0", "/v1/packages/tokens/latest", "/v1/packages/acme/tokens/latest":
			_, _ = w.Write(data)
		case "/huge.spkg":
			w.Header().Set("Content-Length", strconv.Itoa(spkg.MaxSize+1))
		case "/login":
			_, _ = w.Write([]byte("<html>Sign in</html>"))
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	closed := httptest.NewServer(nil)
	closed.Close()
	t.Setenv(spkg.RegistryVariable, server.URL+"/")
	dir := t.TempDir()
	file := filepath.Join(dir, "tokens@v1.spkg")
	require.NoError(t, os.WriteFile(file, data, 0o600))

	for _, ref := range []string{file, server.URL + "/t.spkg?key=1", "tokens@v1.0.0", "tokens@1.0.0", "acme/tokens@latest", "tokens", "acme/tokens"} {
		p, err := spkg.Load(context.Background(), ref)
		require.NoError(t, err, ref)
		assert.Equal(t, "tokens", p.Name())
	}

	host := strings.TrimPrefix(server.URL, "http://")
	for ref, want := range map[string]string{
		dir:                       "substreams pack",
		"other":                   "no such file, and registry http://" + host + "/...: download: HTTP 404",
		"./tokens":                "no such file: give",
		"tokens.spkg":             "no such file: give",
		"tokens@v1.spkg":          "no such file",
		"tokens@v2.0.0":           "HTTP 404",
		server.URL + "/huge.spkg": "limit of 320 MiB",
		"http://me:secret@" + host + "/secret/x.spkg?secret#secret": "HTTP 404",
		server.URL + "/login?token=secret":                          "not an .spkg file",
		closed.URL + "/secret/x.spkg?key=secret":                    "refused",
		"http://me:secret/more@" + host + "/x.spkg":                 "not a valid URL",
		"postgres://me:secret@" + host + "/db":                      "only http and https",
	} {
		_, err := spkg.Load(context.Background(), ref)
		require.ErrorContains(t, err, want, ref)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestNewRefuses(t *testing.T) {
	for want, oldnew := range map[string][]string{
		`two modules are named "out"`: {`name: "other"`, `name: "out"`},
		`it reads "gone"`:             {`module_name: "events"`, `module_name: "gone"`},
		"depends on itself":           {`module_name: "events"`, `module_name: "out"`},
		"its code is not":             {"binary_index: 1 initial", "binary_index: 2 initial"},
		"neither a map":               {`kind_store { value_type: "bigint" }`, ""},
		"block filter":                {"initial_block: 7", `block_filter { module: "other" query_from_params {} }`},
	} {
		_, err := spkg.New(message(t, oldnew...))
		assert.ErrorContains(t, err, want)
	}
}

func TestConfigure(t *testing.T) {
	for _, c := range []struct {
		network, param, value string
		initial               uint64
	}{
		{"", "", "0xaa", 7},
		{"base", "", "0xbb", 70},
		{"base", "events=a=b", "a=b", 70},
	} {
		p := build(t)
		require.NoError(t, p.Configure(c.network, strings.Fields(c.param)))
		out, err := p.Output("out")
		require.NoError(t, err)
		assert.Equal(t, c.initial, out.InitialBlock)
		assert.Equal(t, c.value, out.Modules.GetModules()[1].GetInputs()[0].GetParams().GetValue())
	}
	require.ErrorContains(t, build(t).Configure("bsc", nil), "one of base, mainnet")
	require.ErrorContains(t, build(t).Configure("", []string{"events"}), "module=value")
	require.ErrorContains(t, build(t).Configure("", []string{"out=1"}), "take params are events")
	require.ErrorContains(t, build(t).Configure("", []string{"events=out"}), "depends on itself")
}

func TestOutputChoice(t *testing.T) {
	for name, want := range map[string]string{"": "several outputs", "nope": "no module", "totals": "is a store"} {
		_, err := build(t).Output(name)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "other, out, events")
	}
	for _, oldnew := range [][]string{
		{`network: "mainnet"`, `sink_module: "out"`},
		{`"other"`, `"a:other"`, `"events"`, `"a:events"`},
	} {
		out, err := build(t, oldnew...).Output("")
		require.NoError(t, err)
		assert.Equal(t, "out", out.Name)
	}
}

func TestRequestKeepsHashAndUnknownFields(t *testing.T) {
	later := protowire.AppendString(protowire.AppendTag(nil, 5, protowire.BytesType), "a later kind of input")
	m := message(t)
	input := new(pb.Module_Input)
	input.ProtoReflect().SetUnknown(later)
	m.Modules.Modules[1].Inputs = append(m.Modules.Modules[1].Inputs, input)
	data, err := proto.Marshal(m)
	require.NoError(t, err)
	p, err := spkg.Parse(data)
	require.NoError(t, err)

	out, err := p.Output("out")
	require.NoError(t, err)
	require.Len(t, out.Modules.GetModules(), 3)
	require.Len(t, out.Modules.GetBinaries(), 1)
	assert.EqualValues(t, later, out.Modules.GetModules()[0].GetInputs()[1].ProtoReflect().GetUnknown())
	sent, err := spkg.New(&pb.Package{Modules: out.Modules})
	require.NoError(t, err)
	assert.Equal(t, out.Hash, sent.Hashes()["out"])
	assert.NotEqual(t, build(t).Hashes()["out"], out.Hash)
}

func TestDescriptor(t *testing.T) {
	out, err := build(t).Output("out")
	require.NoError(t, err)
	d, err := out.Descriptor()
	require.NoError(t, err)
	assert.EqualValues(t, "t.Kind", d.Fields().ByName("kind").Enum().FullName())
	assert.False(t, out.IsDatabaseChanges())

	out, err = build(t).Output("other")
	require.NoError(t, err)
	_, err = out.Descriptor()
	require.ErrorContains(t, err, "--proto-file-override")
}

func TestSQLPackages(t *testing.T) {
	m := message(t, "t.Missing", "sf.substreams.sink.database.v1.DatabaseChanges")
	p, err := spkg.New(m)
	require.NoError(t, err)
	out, err := p.Output("other")
	require.NoError(t, err)
	assert.True(t, out.IsDatabaseChanges())
	assert.Empty(t, p.SQLSchema())

	m.SinkConfig = &anypb.Any{TypeUrl: "sf.substreams.sink.sql.v1.Service", Value: []byte("\x38\x01")}
	assert.Empty(t, p.SQLSchema(), "an engine alone is no schema")
	m.SinkConfig.Value = []byte("\x0a\x0cCREATE TABLE\x38\x01")
	assert.Equal(t, "CREATE TABLE", p.SQLSchema())
}

func TestCheckParent(t *testing.T) {
	child := func(alias string) *spkg.Package {
		m := new(pb.Package)
		require.NoError(t, prototext.Unmarshal([]byte(`package_meta { name: "child" } module_meta {}
			modules { binaries { content: "child" } modules { name: "own" kind_map {} } }`), m))
		require.NoError(t, spkg.Import(m, alias, build(t)))
		p, err := spkg.New(m)
		require.NoError(t, err)
		return p
	}
	for _, alias := range []string{"a", "renamed"} {
		compared, err := child(alias).CheckParent(build(t))
		require.NoError(t, err)
		assert.Equal(t, []string{alias + ":other", alias + ":out", alias + ":events", alias + ":totals"}, compared)
	}
	_, err := child("a").CheckParent(build(t, `field { name: "next"`, `field { name: "added" number: 9 type: TYPE_BOOL } field { name: "next"`))
	require.NoError(t, err, "a field that the child does not read")

	for want, oldnew := range map[string][]string{
		"module a:totals has hash":            {`"code"`, `"codf"`},
		"module a:out has hash":               {"initial_block: 7", "initial_block: 8"},
		"module a:other is not in the parent": {`"other"`, `"else"`},
		"t.Out.at is renumbered":              {"number: 2", "number: 4"},
		"t.MINT is renumbered":                {`"MINT" number: 1`, `"MINT" number: 2`},
		"in the parent repeated enum":         {"type: TYPE_ENUM", "label: LABEL_REPEATED type: TYPE_ENUM"},
		`imports no package named "coins"`:    {`"tokens"`, `"coins"`},
	} {
		_, err := child("a").CheckParent(build(t, oldnew...))
		assert.ErrorContains(t, err, want)
	}
}

func TestDamagedPackagesNeverPanic(t *testing.T) {
	random, whole, usable := rand.New(rand.NewPCG(1, 2)), encoded(t), 0
	for range 3000 {
		data := append([]byte(nil), whole...)
		data[random.IntN(len(data))] = byte(random.IntN(40))
		p, err := spkg.Parse(data)
		if err != nil || p.Configure("", nil) != nil {
			continue
		}
		assert.NotContains(t, p.Info().String(), "\x1b")
		if out, err := p.Output("out"); err == nil {
			if _, err := out.Descriptor(); err == nil {
				usable++
			}
		}
	}
	assert.Positive(t, usable)
}
