package spkg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// MaxSize is the largest package read. An endpoint takes 300 MB of code at most.
	MaxSize = 320 << 20

	// RegistryVariable names the environment variable that replaces the default registry.
	RegistryVariable = "SUBSTREAMS_DOWNLOAD_ENDPOINT"

	defaultRegistry = "https://spkg.io"
	downloadTimeout = 5 * time.Minute
)

var (
	urlScheme   = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)
	releaseName = regexp.MustCompile(`^((?:\w[\w-]*/)?\w[\w-]*)(?:@(latest|v?\d[\w.+-]*))?$`)

	errTooLarge = fmt.Errorf("larger than the limit of %s", humanize.IBytes(MaxSize))
)

// Load reads the package at a path, at an http(s) URL, or in the registry as
// [org/]name[@version], by default the latest. A file that exists wins over a registry name.
// A manifest, or a folder with one, is packed by the `substreams` command.
func Load(ctx context.Context, ref string) (*Package, error) {
	data, err := read(ctx, ref)
	if err != nil {
		return nil, fmt.Errorf("package %s: %w", Redact(ref), err)
	}
	p, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("package %s: %w", Redact(ref), err)
	}
	return p, nil
}

// Redact returns a reference that is safe to log. Of a URL it keeps the host
// and the name of an .spkg file, since any other part may hold a credential.
func Redact(ref string) string {
	scheme := urlScheme.FindString(ref)
	if scheme == "" {
		return ref
	}
	u, err := url.Parse(ref)
	// An unescaped / ? or # in a password makes its first half parse as the host.
	if err != nil || (u.User == nil && strings.Contains(ref, "@")) {
		return scheme + "..."
	}
	dir, file := path.Split(u.Path)
	switch {
	case path.Ext(file) != ".spkg":
		return scheme + u.Host + "/..."
	case dir == "/":
		return scheme + u.Host + "/" + file
	default:
		return scheme + u.Host + "/.../" + file
	}
}

func read(ctx context.Context, ref string) ([]byte, error) {
	if urlScheme.MatchString(ref) {
		return download(ctx, ref)
	}
	data, err := readFile(ctx, ref)
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	release := releaseName.FindStringSubmatch(ref)
	if release == nil || path.Ext(ref) == ".spkg" {
		return nil, errors.New("no such file: give the path or http(s) URL of an .spkg file, or a name in the registry")
	}
	name, version := release[1], cmp.Or(release[2], "latest")
	if version != "latest" {
		version = "v" + strings.TrimPrefix(version, "v")
	}
	registry := strings.TrimRight(cmp.Or(os.Getenv(RegistryVariable), os.Getenv("SUBSTREAMS_REGISTRY"), defaultRegistry), "/")
	data, err = download(ctx, registry+"/v1/packages/"+name+"/"+version)
	if err != nil {
		return nil, fmt.Errorf("no such file, and registry %s: %w", Redact(registry), err)
	}
	return data, nil
}

func readFile(ctx context.Context, name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if ext := strings.ToLower(path.Ext(name)); info.IsDir() || ext == ".yaml" || ext == ".yml" {
		return pack(ctx, name, info.IsDir())
	}
	return readLimited(f, info.Size())
}

func download(ctx context.Context, address string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		// The parser's message quotes the part at fault, which may be a password.
		return nil, errors.New("not a valid URL: percent-encode its special characters")
	}
	if req.URL.Scheme != "http" && req.URL.Scheme != "https" {
		return nil, errors.New("only http and https URLs are read: download the file and give its path")
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		// The *url.Error on the outside repeats the whole URL.
		return nil, fmt.Errorf("download: %w", errors.Unwrap(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("download: HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	data, err := readLimited(resp.Body, resp.ContentLength)
	if err != nil {
		return nil, fmt.Errorf("download: %w", err)
	}
	return data, nil
}

// readLimited refuses at once what announces itself as too large.
func readLimited(r io.Reader, announced int64) ([]byte, error) {
	if announced > MaxSize {
		return nil, errTooLarge
	}
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if len(data) > MaxSize {
		return nil, errTooLarge
	}
	return data, err
}
