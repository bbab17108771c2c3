package stream

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
)

const (
	maxMessageSize = 1 << 30
	readBufferSize = 256 << 10
	// Servers hang up on clients that ping much more often.
	pingInterval = 5 * time.Minute
	// A shorter header value is a setting, and hiding it would garble messages.
	minHeaderSecret = 8
)

var (
	headerName  = regexp.MustCompile(`^[0-9a-z_.-]+$`)
	headerValue = regexp.MustCompile(`^[ -~]*$`)
)

// endpoint is how to reach a server, and as whom.
type endpoint struct {
	address  string
	options  []grpc.DialOption
	metadata metadata.MD
	secrets  []string
}

func newEndpoint(c Config) (*endpoint, error) {
	address, plaintext, err := parseAddress(c.Endpoint, c.Plaintext)
	if err != nil {
		return nil, err
	}
	transport := credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: c.Insecure}) //nolint:gosec // Only with --insecure.
	if plaintext {
		if c.Insecure {
			return nil, errors.New("--insecure is for TLS, which --plaintext and http:// turn off: give only one")
		}
		transport = insecure.NewCredentials()
	}
	compression, err := compressionOptions(c.Compression)
	if err != nil {
		return nil, err
	}
	e := &endpoint{address: address, metadata: metadata.MD{}, options: []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithUserAgent(cmp.Or(c.UserAgent, "weir")),
		grpc.WithDisableServiceConfig(),
		grpc.WithReadBufferSize(readBufferSize),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval}),
		grpc.WithDefaultCallOptions(compression...),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageSize)),
	}}
	if err := e.addHeaders(c.Headers); err != nil {
		return nil, err
	}
	return e, e.addCredential(strings.TrimSpace(c.APIKey), strings.TrimSpace(c.Token))
}

// parseAddress never quotes text, which may hold a password or a key.
func parseAddress(text string, plaintext bool) (address string, _ bool, _ error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	malformed := errors.New("the endpoint must be HOST:PORT, https://HOST[:PORT] or http://HOST[:PORT], with no user, path or query")
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || strings.Trim(u.Path, "/") != "" {
		return "", false, malformed
	}
	port := u.Port()
	switch u.Scheme {
	case "":
	case "http":
		port, plaintext = cmp.Or(port, "80"), true
	case "https":
		if plaintext {
			return "", false, errors.New("an https:// endpoint uses TLS, which --plaintext turns off: give only one")
		}
		port = cmp.Or(port, "443")
	default:
		return "", false, malformed
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", false, malformed
	}
	return net.JoinHostPort(u.Hostname(), port), plaintext, nil
}

func (e *endpoint) addHeaders(headers []string) error {
	for i, header := range headers {
		name, value, ok := strings.Cut(header, ":")
		name, value = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value)
		if !ok || !headerName.MatchString(name) || !headerValue.MatchString(value) {
			return fmt.Errorf(`--header number %d must be "Name: value", in printable ASCII`, i+1)
		}
		e.metadata.Append(name, value)
		for word := range strings.FieldsSeq(value) {
			if len(word) >= minHeaderSecret {
				e.secrets = append(e.secrets, word)
			}
		}
	}
	return nil
}

// addCredential yields to one that the user typed as a header.
func (e *endpoint) addCredential(apiKey, token string) error {
	if e.hasCredential() || apiKey+token == "" {
		return nil
	}
	if scheme, rest, ok := strings.Cut(token, " "); ok && strings.EqualFold(scheme, "bearer") {
		token = strings.TrimSpace(rest)
	}
	secret := cmp.Or(apiKey, token)
	if !headerValue.MatchString(secret) {
		return errors.New("the API key or token holds a line break or another character that no header can carry: copy it again")
	}
	e.secrets = append(e.secrets, secret)
	if apiKey != "" {
		e.metadata.Set("x-api-key", apiKey)
	} else {
		e.metadata.Set("authorization", "Bearer "+token)
	}
	return nil
}

func (e *endpoint) hasCredential() bool {
	return len(e.metadata["x-api-key"])+len(e.metadata["authorization"]) > 0
}

// redact hides secrets in what a server says, since some echo what they refuse.
func (e *endpoint) redact(text string) string {
	for _, secret := range e.secrets {
		text = strings.ReplaceAll(text, secret, "[redacted]")
	}
	return text
}

// connect runs call on a connection of its own, so that no retry is left on a dead one.
func (e *endpoint) connect(ctx context.Context, call func(context.Context, *grpc.ClientConn) error) error {
	conn, err := grpc.NewClient("dns:///"+e.address, e.options...)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return call(metadata.NewOutgoingContext(ctx, e.metadata), conn)
}
