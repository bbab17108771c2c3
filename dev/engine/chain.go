package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/streamingfast/bstream"
	pbbstream "github.com/streamingfast/bstream/pb/sf/bstream/v1"
	"github.com/streamingfast/dstore"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const (
	blockType    = "sf.ethereum.type.v2.Block"
	bundleSize   = 100
	mergedFolder = "merged"
	singleFolder = "single"
)

// chain stores blocks as a provider does: each in a file of its own, forks too,
// and every hundred final ones in a merged file.
type chain struct {
	merged, single dstore.Store
	finality       uint64

	first    *pbbstream.Block
	byID     map[string]*pbbstream.Block
	final    uint64
	unmerged uint64 // the first number of the next merged file
}

func newChain(dir string, finality uint64) (*chain, error) {
	merged, err := dstore.NewDBinStore(filepath.Join(dir, mergedFolder))
	if err != nil {
		return nil, err
	}
	single, err := dstore.NewDBinStore(filepath.Join(dir, singleFolder))
	if err != nil {
		return nil, err
	}
	return &chain{merged: merged, single: single, finality: finality, byID: map[string]*pbbstream.Block{}}, nil
}

// read stores the input's next block, and returns it.
func (c *chain) read(input *bufio.Reader) (*pbbstream.Block, error) {
	size, err := binary.ReadUvarint(input)
	if err != nil {
		return nil, err
	}
	payload := make([]byte, size)
	if _, err := io.ReadFull(input, payload); err != nil {
		return nil, err
	}
	block, err := wrap(payload)
	if err != nil {
		return nil, err
	}
	if c.first == nil {
		c.first, c.final, c.unmerged = block, block.Number, block.Number-block.Number%bundleSize
	}
	c.final = max(c.final+c.finality, block.Number) - c.finality
	block.LibNum = c.final
	c.byID[block.Id] = block
	if c.final >= c.unmerged+bundleSize {
		if err := c.merge(block); err != nil {
			return nil, err
		}
	}
	return block, write(c.single, bstream.BlockFileName(block), block)
}

func (c *chain) merge(head *pbbstream.Block) error {
	var bundle []*pbbstream.Block
	for b := head; b != nil && b.Number >= c.unmerged; b = c.byID[b.ParentId] {
		if b.Number < c.unmerged+bundleSize {
			bundle = append(bundle, b)
		}
	}
	slices.Reverse(bundle)
	name := fmt.Sprintf("%010d", c.unmerged)
	c.unmerged += bundleSize
	return write(c.merged, name, bundle...)
}

func write(store dstore.Store, name string, blocks ...*pbbstream.Block) error {
	var file bytes.Buffer
	writer, err := bstream.NewDBinBlockWriter(&file)
	if err != nil {
		return err
	}
	for _, block := range blocks {
		if err := writer.Write(block); err != nil {
			return err
		}
	}
	return store.WriteObject(context.Background(), name, &file)
}

// wrap puts an Ethereum block in the envelope that the engine streams.
func wrap(payload []byte) (*pbbstream.Block, error) {
	number, _ := protowire.ConsumeVarint(field(payload, 3))
	header := content(field(payload, 5))
	block := &pbbstream.Block{
		Number:    number,
		Id:        hex.EncodeToString(content(field(payload, 2))),
		ParentNum: max(number, 1) - 1,
		ParentId:  hex.EncodeToString(content(field(header, 1))),
		Timestamp: new(timestamppb.Timestamp),
		Payload:   &anypb.Any{TypeUrl: "type.googleapis.com/" + blockType, Value: payload},
	}
	if block.Id == "" {
		return nil, fmt.Errorf("the input is not a %s: it has no hash", blockType)
	}
	return block, proto.Unmarshal(content(field(header, 12)), block.Timestamp)
}

// field returns the encoded value of a message's field, or nil.
func field(message []byte, want protowire.Number) []byte {
	for {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == want {
			return message[protowire.SizeTag(number):size]
		}
		message = message[size:]
	}
}

func content(value []byte) []byte {
	b, _ := protowire.ConsumeBytes(value)
	return b
}
