package blockfiles

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir-data/weir/pkg/wire"
)

const (
	// MaxBlockSize is the most that one block may take once it is decompressed.
	MaxBlockSize = 256 << 20
	// maxWindow is the most history that a zstd frame may ask for: that of zstd --ultra -22.
	maxWindow = 128 << 20

	zstdMagic = "\x28\xb5\x2f\xfd"
	dbinMagic = "dbin"
	blockType = "sf.ethereum.type.v2.Block"
)

// The fields of an sf.bstream.v1.Block that hold the chain's own block, and of the Any in the newer one.
const (
	payloadBufferField protowire.Number = 8
	payloadField       protowire.Number = 11
	anyValueField      protowire.Number = 2
)

var (
	errCutShort = errors.New("the file is cut short; copy or download it again")
	errTooLarge = fmt.Errorf("a block is larger than the limit of %s", humanize.IBytes(MaxBlockSize))
)

// reader yields the blocks of one file. The content, not the name, says whether
// it is compressed and whether it is a dbin container or one bare block.
type reader struct {
	file    *os.File
	zstd    *zstd.Decoder
	content *bufio.Reader
	dbin    bool
	// position is how many blocks have been read.
	position int
}

func openReader(path string) (*reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := &reader{file: file, content: bufio.NewReader(file)}
	if err := r.readPreamble(); err != nil {
		r.close()
		return nil, explain(err)
	}
	return r, nil
}

func (r *reader) readPreamble() (err error) {
	var frame zstd.Header
	// Parallel compressors start with a skippable frame.
	if start, _ := r.content.Peek(zstd.HeaderMaxSize); r.startsWith(zstdMagic) || frame.Decode(start) == nil {
		r.zstd, err = zstd.NewReader(r.content, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return err
		}
		r.content = bufio.NewReader(r.zstd)
	}
	if _, err := r.content.Peek(1); errors.Is(err, io.EOF) {
		return errors.New("the file is empty")
	} else if err != nil {
		return err
	}
	if r.dbin = r.startsWith(dbinMagic); r.dbin {
		return r.readDbinHeader()
	}
	return nil
}

func (r *reader) startsWith(magic string) bool {
	start, _ := r.content.Peek(len(magic))
	return string(start) == magic
}

func (r *reader) readDbinHeader() error {
	start, err := r.read(len(dbinMagic) + 1)
	if err != nil {
		return err
	}
	size := len("ETH01")
	switch version := start[len(dbinMagic)]; version {
	case 0:
	case 1:
		encodedSize, err := r.read(2)
		if err != nil {
			return err
		}
		size = int(binary.BigEndian.Uint16(encodedSize))
	default:
		return fmt.Errorf("it is dbin version %d, and only 0 and 1 are known", version)
	}
	content, err := r.read(size)
	if err != nil {
		return err
	}
	if kind := string(content); !strings.HasPrefix(kind, "ETH") && !strings.HasSuffix(kind, blockType) {
		return fmt.Errorf("it holds %.80q, not Ethereum blocks (%s)", kind, blockType)
	}
	return nil
}

// next returns the next block's bytes, which are the caller's to keep, or io.EOF.
func (r *reader) next() (block []byte, err error) {
	if _, err = r.content.Peek(1); errors.Is(err, io.EOF) {
		return nil, io.EOF
	}
	switch {
	case err != nil:
	case r.dbin:
		block, err = r.readMessage()
	default:
		block, err = io.ReadAll(io.LimitReader(r.content, MaxBlockSize+1))
		if len(block) > MaxBlockSize {
			err = errTooLarge
		}
	}
	if err != nil {
		return nil, explain(err)
	}
	r.position++
	return block, nil
}

func (r *reader) readMessage() ([]byte, error) {
	prefix, err := r.read(4)
	if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix)
	if size > MaxBlockSize {
		return nil, errTooLarge
	}
	message, err := r.read(int(size))
	if err != nil {
		return nil, err
	}
	if block := bytesField(bytesField(message, payloadField), anyValueField); block != nil {
		return block, nil
	}
	if block := bytesField(message, payloadBufferField); block != nil {
		return block, nil
	}
	return nil, fmt.Errorf("message %d holds no block", r.position+1)
}

func (r *reader) read(size int) ([]byte, error) {
	data := make([]byte, size)
	_, err := io.ReadFull(r.content, data)
	return data, err
}

func (r *reader) close() {
	if r.zstd != nil {
		r.zstd.Close()
	}
	r.file.Close()
}

// explain rewords an error from within a file, where any end is an early one.
func explain(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errCutShort
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("its zstd window is larger than the limit of %s; decompress it first", humanize.IBytes(maxWindow))
	}
	return err
}

// bytesField returns a field of message, or nil if it has none or is malformed before it.
func bytesField(message []byte, number protowire.Number) []byte {
	for f := wire.Scan(message); f.Next(); {
		if f.Is(number, wire.Bytes) {
			return f.Bytes()
		}
	}
	return nil
}
