package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/weir-data/weir/services/loader"
)

const defaultListen = "127.0.0.1:7474"

// listenFlags say where a loader listens, and whom it lets in.
type listenFlags struct {
	address             string
	token, tokenFile    string
	cert, key, clientCA string
	plaintext           bool
	connectionAge       time.Duration
}

func (f *listenFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.address, "listen", defaultListen, "`HOST:PORT` to serve gRPC on; any but loopback needs a token, and TLS or --plaintext")
	flags.StringVar(&f.token, "token", "", "a token that may do everything; give it as WEIR_TOKEN, since other users can read a command line (default: the one in ~/.config/weir/token)")
	flags.StringVar(&f.tokenFile, "token-file", "", "a `file` with a line for each token: TOKEN [schemas=NAME,NAME] [load-only]")
	flags.StringVar(&f.cert, "tls-cert", "", "the loader's certificate, a PEM `file`")
	flags.StringVar(&f.key, "tls-key", "", "its private key, a PEM `file`")
	flags.StringVar(&f.clientCA, "tls-client-ca", "", "require a client certificate that an authority in this PEM `file` signed")
	flags.BoolVar(&f.plaintext, "plaintext", false, "serve an address other than loopback without TLS")
	flags.DurationVar(&f.connectionAge, "max-connection-age", 5*time.Minute, "ask each extractor to connect anew this often, so that they spread over replicas; 0 is never")
}

func (f *listenFlags) tokensGiven() bool { return f.token != "" || f.tokenFile != "" }

// tokens returns at least one. If none was given it is the user's, and tokenFile is set to where that is.
func (f *listenFlags) tokens() (_ loader.Tokens, err error) {
	tokens := loader.Tokens{}
	if !f.tokensGiven() {
		f.tokenFile, err = admitUserToken(tokens)
		return tokens, err
	}
	if f.token != "" {
		if err := tokens.Add(f.token, loader.Grant{}); err != nil {
			return nil, fmt.Errorf("--token: %w", err)
		}
	}
	if f.tokenFile == "" {
		return tokens, nil
	}
	file, err := os.Open(f.tokenFile)
	if unopened, ok := errors.AsType[*fs.PathError](err); ok {
		// The path is not shown: a common slip is to give the token itself.
		return nil, fmt.Errorf("--token-file must name a file of tokens: %w", unopened.Err)
	}
	defer file.Close()
	if err := tokens.Read(file); err != nil {
		return nil, fmt.Errorf("--token-file %s: %w", f.tokenFile, err)
	}
	return tokens, nil
}

// transport returns the server's TLS, if it has any.
func (f *listenFlags) transport() ([]grpc.ServerOption, error) {
	if f.cert == "" && f.key == "" && f.clientCA == "" {
		return nil, nil
	}
	if f.plaintext {
		return nil, errors.New("--plaintext turns off what --tls-* turns on: leave out one or the other")
	}
	certificates, err := loadKeyPair("--tls-cert and --tls-key", f.cert, f.key)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: certificates}
	if f.clientCA != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		if config.ClientCAs, err = loadAuthorities("--tls-client-ca", f.clientCA); err != nil {
			return nil, err
		}
	}
	return []grpc.ServerOption{grpc.Creds(credentials.NewTLS(config))}, nil
}

// resolve returns the address to bind, unless that would expose the database.
func (f *listenFlags) resolve() (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", f.address)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--listen: %w: give HOST:PORT, such as %s", err, defaultListen)
	case address.IP.IsLoopback():
	case !f.tokensGiven():
		return nil, fmt.Errorf("other machines can reach %s, so it needs WEIR_TOKEN or --token-file (docs/access.md)", f.address)
	case f.cert == "" && !f.plaintext:
		return nil, fmt.Errorf("other machines can reach %s, so it needs --tls-cert and --tls-key, or --plaintext on a network that you trust (docs/access.md)", f.address)
	}
	return address, nil
}
