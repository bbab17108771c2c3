package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"google.golang.org/grpc"

	"github.com/weir-data/weir/services/loader"
)

// The user's token guards each loader that was given no other. It is kept in a
// file that only the user can read, where the user's other commands find it.

func userTokenPath() (string, error) {
	config, err := os.UserConfigDir()
	return filepath.Join(config, "weir", "token"), err
}

// admitUserToken adds the user's token to tokens, and makes it if there is none yet.
func admitUserToken(tokens loader.Tokens) (path string, err error) {
	if path, err = userTokenPath(); err == nil {
		err = createToken(path)
	}
	if err != nil {
		return "", fmt.Errorf("the loader has no token, and cannot keep one in its user's folder: %w: "+
			"set WEIR_TOKEN here and WEIR_LOADER_TOKEN for its clients (docs/access.md)", err)
	}
	token, err := readPrivateFile(path)
	if err == nil {
		err = tokens.Add(token, loader.Grant{})
	}
	if err != nil {
		return "", fmt.Errorf("the token in %s: %w: delete that file, and the loader makes another", path, err)
	}
	return path, nil
}

// createToken writes a random token to path, unless there is one.
func createToken(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "token-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	var token [32]byte
	rand.Read(token[:])
	_, err = fmt.Fprintf(draft, "%x\n", token)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	// A link, unlike a rename, leaves the token of a loader that started at the same moment.
	if err := os.Link(draft.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func readPrivateFile(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if info.Mode().Perm()&0o077 != 0 {
		return "", errors.New("other users have access to it")
	}
	text, err := os.ReadFile(path)
	return strings.TrimSpace(string(text)), err
}

// withUserToken sends the user's token, over a connection that cannot leave this machine.
func withUserToken() []grpc.DialOption {
	// The address is checked as resolved, since DNS may answer for localhost. A dialer of our own also uses no proxy.
	dialer := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
			return fmt.Errorf("%s is not a loopback address: give --loader as 127.0.0.1:PORT", address)
		}
		return nil
	}}
	return []grpc.DialOption{
		grpc.WithPerRPCCredentials(bearer(currentUserToken)),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return dialer.DialContext(ctx, "tcp", address)
		}),
	}
}

// currentUserToken is read for each call, because an extractor may start before
// the first loader has made it. It is empty if there is none.
func currentUserToken() (string, error) {
	path, err := userTokenPath()
	if err != nil {
		return "", nil //nolint:nilerr // A user with no home folder has no token, and the loader says what to do.
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("read the loader's token: %w: set WEIR_LOADER_TOKEN", err)
	}
	return strings.TrimSpace(string(text)), nil
}
