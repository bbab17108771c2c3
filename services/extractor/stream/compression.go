package stream

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/mostynb/go-grpc-compression/experimental/s2"
	"github.com/mostynb/go-grpc-compression/zstd"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	grpcgzip "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/experimental"
)

const (
	// AutoCompression lets the server pick the fastest that it has.
	AutoCompression = "auto"

	gzipName = grpcgzip.Name
	noneName = "none"
)

var fastestFirst = []string{s2.Name, zstd.Name, gzipName}

// Compressions returns the values of Config.Compression.
func Compressions() []string {
	return slices.Concat([]string{AutoCompression}, fastestFirst, []string{noneName})
}

// gRPC takes compressors only through its registry, and only at start-up.
func init() {
	encoding.RegisterCompressor(fastGzip{encoding.GetCompressor(gzipName)})
	encoding.RegisterCompressor(noCompressor{})
}

// compressionOptions steers a server, which answers a compressed request in
// kind, and a plain one in the first that it has of those that the client accepts.
func compressionOptions(name string) ([]grpc.CallOption, error) {
	switch name := strings.ToLower(name); {
	case name == "" || name == AutoCompression:
		return []grpc.CallOption{experimental.AcceptCompressors(fastestFirst...)}, nil
	case name == noneName:
		return []grpc.CallOption{experimental.AcceptCompressors(name)}, nil
	case slices.Contains(fastestFirst, name):
		return []grpc.CallOption{experimental.AcceptCompressors(name), grpc.UseCompressor(name)}, nil
	}
	return nil, fmt.Errorf("--compression must be one of %s, not %q", strings.Join(Compressions(), ", "), name)
}

// noCompressor is a name to accept in place of the others. A server compresses
// whenever the client accepts it, and to gRPC an empty list means all.
type noCompressor struct{}

func (noCompressor) Name() string                               { return noneName }
func (noCompressor) Compress(io.Writer) (io.WriteCloser, error) { return nil, errors.ErrUnsupported }
func (noCompressor) Decompress(io.Reader) (io.Reader, error)    { return nil, errors.ErrUnsupported }

// fastGzip is gRPC's own gzip with another inflate, since the standard library's would bound a backfill.
type fastGzip struct{ encoding.Compressor }

func (fastGzip) Decompress(r io.Reader) (io.Reader, error) {
	z, ok := idleInflaters.Get().(*inflater)
	if !ok {
		z = new(inflater)
	}
	return z, z.Reset(r)
}

var idleInflaters sync.Pool

type inflater struct{ gzip.Reader }

// Close is called by gRPC, once it has read a message.
func (z *inflater) Close() error {
	idleInflaters.Put(z)
	return nil
}
