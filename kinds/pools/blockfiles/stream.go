package blockfiles

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

const (
	// maxOpenFiles is how many files whose blocks alternate are each read only once.
	maxOpenFiles = 8
	// maxEarlyBytes bounds the blocks that are kept because their file has them out of order.
	maxEarlyBytes = 64 << 20
)

var errChanged = errors.New("it has changed since this run began; run the command again")

var _ extractor.Source = (*Source)(nil)

// Stream hands r the requested blocks, whole and final, with no cursor: a block's
// number is enough to resume from. The files must hold every block of the request.
func (s *Source) Stream(ctx context.Context, req extractor.Request, r extractor.Receiver) error {
	wanted := span.Span{Start: req.Start, Stop: req.Stop}
	first, _ := slices.BinarySearchFunc(s.blocks, wanted.Start, byNumber)
	stop, _ := slices.BinarySearchFunc(s.blocks[first:], wanted.Stop, byNumber)
	blocks := s.blocks[first:][:stop]
	if uint64(len(blocks)) != wanted.Len() {
		return fmt.Errorf("the block files lack blocks %s", span.Union(wanted).Minus(s.Spans())[0])
	}

	f := newFetcher(blocks)
	defer f.close()
	for _, b := range blocks {
		if err := ctx.Err(); err != nil {
			return err
		}
		payload, err := f.fetch(b.location)
		if errors.Is(err, io.EOF) || err == nil && crc32.ChecksumIEEE(payload) != b.checksum {
			err = errChanged
		}
		if err != nil {
			return inFile(b.path, err)
		}
		block := extractor.Block{Number: b.Number, Hash: hex.EncodeToString(b.Hash[:]), Time: b.Time, ReversibleFrom: b.Number + 1, Payload: payload}
		if err := r.Block(block); err != nil {
			return err
		}
	}
	return nil
}

func byNumber(e entry, number uint64) int { return cmp.Compare(e.Number, number) }

// fetcher reads one stream's blocks. A compressed file can only be read from its
// start, so the fetcher keeps its place in each file until it is done with it.
type fetcher struct {
	// pending is the positions still to read in each file.
	pending map[string]map[int]bool
	open    []*reader // least recently used first
	// early is the pending blocks that were read on the way to another.
	early      map[location][]byte
	earlyBytes int
}

func newFetcher(blocks []entry) *fetcher {
	f := &fetcher{pending: map[string]map[int]bool{}, early: map[location][]byte{}}
	for _, b := range blocks {
		if f.pending[b.path] == nil {
			f.pending[b.path] = map[int]bool{}
		}
		f.pending[b.path][b.position] = true
	}
	return f
}

func (f *fetcher) fetch(at location) ([]byte, error) {
	if block, ok := f.early[at]; ok {
		delete(f.early, at)
		f.earlyBytes -= len(block)
		return block, nil
	}
	r, err := f.takeReader(at)
	if err != nil {
		return nil, err
	}
	defer f.putBack(r)
	for pending := f.pending[at.path]; ; {
		position := r.position
		block, err := r.next()
		switch {
		case err != nil:
			return nil, err
		case position == at.position:
			delete(pending, position)
			return block, nil
		case pending[position] && f.earlyBytes+len(block) <= maxEarlyBytes:
			delete(pending, position)
			f.early[location{at.path, position}] = block
			f.earlyBytes += len(block)
		}
	}
}

// takeReader returns a reader of the file that is not beyond the position.
func (f *fetcher) takeReader(at location) (*reader, error) {
	if i := slices.IndexFunc(f.open, func(r *reader) bool { return r.file.Name() == at.path }); i >= 0 {
		r := f.open[i]
		f.open = slices.Delete(f.open, i, i+1)
		if r.position <= at.position {
			return r, nil
		}
		r.close()
	}
	return openReader(at.path)
}

func (f *fetcher) putBack(r *reader) {
	if len(f.pending[r.file.Name()]) == 0 {
		r.close()
		return
	}
	if f.open = append(f.open, r); len(f.open) > maxOpenFiles {
		f.open[0].close()
		f.open = slices.Delete(f.open, 0, 1)
	}
}

func (f *fetcher) close() {
	for _, r := range f.open {
		r.close()
	}
}
