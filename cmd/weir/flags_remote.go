package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// remoteFlags say how to reach a loader in another process.
type remoteFlags struct {
	address       string
	token         string
	ca, cert, key string
	plaintext     bool
}

func (f *remoteFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.address, "loader", "", "the loader's `HOST:PORT`; any but loopback is reached over TLS")
	flags.StringVar(&f.token, "loader-token", "", "the loader's token; give it as WEIR_LOADER_TOKEN, since other users can read a command line (default, on loopback: the one in ~/.config/weir/token)")
	flags.StringVar(&f.ca, "loader-ca", "", "use TLS, and trust the authorities in this PEM `file` in place of the system's")
	flags.StringVar(&f.cert, "loader-cert", "", "a client certificate for the loader, a PEM `file`")
	flags.StringVar(&f.key, "loader-key", "", "its private key, a PEM `file`")
	flags.BoolVar(&f.plaintext, "loader-plaintext", false, "reach a loader on another machine without TLS")
}

func (f *remoteFlags) dial() (*loaderConn, error) {
	host, _, err := net.SplitHostPort(f.address)
	if err != nil || strings.Contains(f.address, "/") {
		return nil, errors.New("give the loader's address as --loader HOST:PORT, such as " + defaultListen)
	}
	loopback := host == "" || host == "localhost" || net.ParseIP(host).IsLoopback()
	transport, err := f.transport(loopback)
	if err != nil {
		return nil, err
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(transport)}
	switch {
	case f.token != "":
		options = append(options, grpc.WithPerRPCCredentials(bearer(func() (string, error) { return f.token, nil })))
	case loopback:
		options = append(options, withUserToken()...)
	}
	conn, err := dialLoader("dns:///"+f.address, options...)
	if err != nil {
		return nil, fmt.Errorf("--loader %s: %w", f.address, err)
	}
	return &loaderConn{ClientConn: conn}, nil
}

func (f *remoteFlags) transport(loopback bool) (_ credentials.TransportCredentials, err error) {
	mutual := f.cert != "" || f.key != ""
	switch asked := mutual || f.ca != ""; {
	case asked && f.plaintext:
		return nil, errors.New("--loader-plaintext turns off what --loader-ca and --loader-cert turn on: leave out one or the other")
	case !asked && (loopback || f.plaintext):
		return insecure.NewCredentials(), nil
	}
	var config tls.Config
	if f.ca != "" {
		if config.RootCAs, err = loadAuthorities("--loader-ca", f.ca); err != nil {
			return nil, err
		}
	}
	if mutual {
		if config.Certificates, err = loadKeyPair("--loader-cert and --loader-key", f.cert, f.key); err != nil {
			return nil, err
		}
	}
	return credentials.NewTLS(&config), nil
}

// bearer gives the token, if any, to send with a call. Whether that needs TLS is transport's to say.
type bearer func() (string, error)

func (b bearer) RequireTransportSecurity() bool { return false }

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	token, err := b()
	if token == "" {
		return nil, err
	}
	return map[string]string{"authorization": "Bearer " + token}, nil
}
