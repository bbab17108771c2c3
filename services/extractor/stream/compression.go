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

	gzipName = grpcgzip.Name // importing it makes it register first, and so lose
	noneName = "none"
)

var fastestFirst = []string{s2.Name, zstd.Name, gzipName}

// Compressions returns the values of Config.Compression.
func Compressions() []string {
	return slices.Concat([]string{AutoCompression}, fastestFirst, []string{noneName})
}

// gRPC takes compressors only through its registry, and only at start-up.
func init() {
	encoding.RegisterCompressor(new(gzipCompressor))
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

// gzipCompressor stands in for gRPC's own, whose slower inflate would bound a backfill.
type gzipCompressor struct{ readers, writers sync.Pool }

func (*gzipCompressor) Name() string { return gzipName }

func (c *gzipCompressor) Compress(w io.Writer) (io.WriteCloser, error) {
	z, ok := c.writers.Get().(*gzip.Writer)
	if !ok {
		z = gzip.NewWriter(nil)
	}
	z.Reset(w)
	return pooledWriter{z, &c.writers}, nil
}

func (c *gzipCompressor) Decompress(r io.Reader) (io.Reader, error) {
	z, ok := c.readers.Get().(*gzip.Reader)
	if !ok {
		z = new(gzip.Reader)
	}
	return &pooledReader{z, &c.readers}, z.Reset(r)
}

type pooledWriter struct {
	*gzip.Writer
	pool *sync.Pool
}

func (w pooledWriter) Close() error {
	defer w.pool.Put(w.Writer)
	return w.Writer.Close()
}

// pooledReader gives its reader back at the end of the message.
type pooledReader struct {
	z    *gzip.Reader
	pool *sync.Pool
}

func (r *pooledReader) Read(p []byte) (int, error) {
	if r.z == nil {
		return 0, io.EOF
	}
	n, err := r.z.Read(p)
	if errors.Is(err, io.EOF) {
		r.pool.Put(r.z)
		r.z = nil
	}
	return n, err
}
