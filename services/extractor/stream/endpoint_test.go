package stream

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/metadata"
)

func TestEndpointForms(t *testing.T) {
	for text, want := range map[string]struct {
		address   string
		plaintext bool
	}{
		"eth.example:443":         {"eth.example:443", false},
		"localhost:9000":          {"localhost:9000", false},
		"127.0.0.1:80":            {"127.0.0.1:80", false},
		"[::1]:9000":              {"[::1]:9000", false},
		"HTTPS://eth.example/":    {"eth.example:443", false},
		"http://eth.example":      {"eth.example:80", true},
		"\thttp://[::1]:9000\r\n": {"[::1]:9000", true},
	} {
		address, plaintext, err := parseAddress(text, false)
		require.NoError(t, err, text)
		assert.Equal(t, want.address, address, text)
		assert.Equal(t, want.plaintext, plaintext, text)
	}
}

func TestBadSettingsAreNamedWithoutTheirSecrets(t *testing.T) {
	const good = "eth.example:443"
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{}, "HOST:PORT"},
		{Config{Endpoint: "mainnet"}, "HOST:PORT"},
		{Config{Endpoint: "eth.example:99999"}, "HOST:PORT"},
		{Config{Endpoint: "wss://eth.example"}, "HOST:PORT"},
		{Config{Endpoint: "https://me:s3cret@eth.example"}, "no user"},
		{Config{Endpoint: "https://eth.example/v1/s3cret"}, "no user, path"},
		{Config{Endpoint: "https://eth.example", Plaintext: true}, "give only one"},
		{Config{Endpoint: "http://eth.example", Insecure: true}, "give only one"},
		{Config{Endpoint: good, Compression: "brotli"}, "auto, s2, zstd, gzip, none"},
		{Config{Endpoint: good, StallTimeout: -1}, "--stall-timeout"},
		{Config{Endpoint: good, Headers: []string{"a: b", "x-key s3cret"}}, "--header number 2"},
		{Config{Endpoint: good, Headers: []string{"a: s3cret\r\nb: c"}}, "--header number 1"},
		{Config{Endpoint: good, Token: "s3cret\nmore"}, "line break"},
		{Config{Endpoint: good, OutputModule: "absent"}, `no map module "absent"`},
	} {
		_, err := New(c.config)
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestCredentialsAsPeoplePasteThem(t *testing.T) {
	for _, c := range []struct {
		config Config
		want   metadata.MD
	}{
		{Config{}, metadata.MD{}},
		{Config{Token: "jwt\r\n"}, metadata.Pairs("authorization", "Bearer jwt")},
		{Config{Token: "bearer  jwt"}, metadata.Pairs("authorization", "Bearer jwt")},
		{Config{Token: "jwt", APIKey: " key "}, metadata.Pairs("x-api-key", "key")},
		{Config{APIKey: "key", Headers: []string{"Authorization: Basic a:b"}}, metadata.Pairs("authorization", "Basic a:b")},
	} {
		c.config.Endpoint = "eth.example:443"
		e, err := newEndpoint(c.config)
		require.NoError(t, err)
		assert.Equal(t, c.want, e.metadata)
	}
}
