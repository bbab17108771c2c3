// Package blockfiles is a source of whole Firehose blocks read from files: bare
// blocks (.binpb) and merged blocks (.dbin), plain or compressed with zstd.
//
// [Open] reads every file once, so that a bad one is refused before any block is
// loaded, and so that the pools known at a block do not depend on where a run starts.
//
//	source, err := blockfiles.Open(ctx, paths, chain)
//	blocks := source.Spans()[0]
//	err = source.Stream(ctx, extractor.Request{Start: blocks.Start, Stop: blocks.Stop}, receiver)
package blockfiles

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
)

// maxIndexers bounds Open's memory, since each holds a block and a zstd window.
const maxIndexers = 4

// blockFileName matches the files that are taken from a folder. Hidden ones are not blocks.
var blockFileName = regexp.MustCompile(`(?i)^[^.].*\.(binpb|dbin)(\.zst)?$`)

// Source is an index of block files. It is safe for concurrent use.
type Source struct {
	blocks []entry // by number, each once
}

// entry is one block in one file.
type entry struct {
	poolstate.Header
	location
	checksum uint32
	created  []poolstate.Pool
}

type location struct {
	path     string
	position int
}

// Open indexes the blocks in paths, each a file or a folder. A folder's
// sub-folders, and its files of other names, are left out.
func Open(ctx context.Context, paths []string, chain *poolstate.Chain) (*Source, error) {
	files, err := listFiles(paths)
	if err != nil {
		return nil, err
	}
	indexes := make([][]entry, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxIndexers))
	for i, path := range files {
		group.Go(func() (err error) {
			indexes[i], err = indexFile(ctx, path, chain)
			return inFile(path, err)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	blocks, err := inChainOrder(slices.Concat(indexes...))
	if err != nil {
		return nil, err
	}

	return &Source{blocks}, nil
}

// Spans returns the runs of consecutive blocks that the files hold.
func (s *Source) Spans() span.Set {
	spans := make([]span.Span, len(s.blocks))
	for i, b := range s.blocks {
		spans[i] = span.Span{Start: b.Number, Stop: b.Number + 1}
	}
	return span.Union(spans...)
}

// Created yields each pool that the files create, with the block that does.
func (s *Source) Created(yield func(poolstate.Pool, uint64) bool) {
	for _, b := range s.blocks {
		for _, pool := range b.created {
			if !yield(pool, b.Number) {
				return
			}
		}
	}
}

func listFiles(paths []string) ([]string, error) {
	var files []string
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return nil, inFile(path, err)
		case info.IsDir():
			inFolder, err := listFolder(path)
			if err != nil {
				return nil, err
			}
			files = append(files, inFolder...)
		case info.Mode().IsRegular():
			files = append(files, filepath.Clean(path))
		default:
			return nil, inFile(path, errors.New("it is a pipe or a device, which cannot be read twice; save it to a file first"))
		}
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}

func listFolder(folder string) ([]string, error) {
	children, err := os.ReadDir(folder)
	if err != nil {
		return nil, fmt.Errorf("list block files: %w", err)
	}
	var files []string
	for _, child := range children {
		if !blockFileName.MatchString(child.Name()) {
			continue
		}
		path := filepath.Join(folder, child.Name())
		info, err := os.Stat(path) // follows a link, as child.Info does not
		if err != nil {
			return nil, inFile(path, err)
		}
		if info.Mode().IsRegular() {
			files = append(files, path)
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("folder %s has no .binpb, .dbin, .binpb.zst or .dbin.zst file; sub-folders are not searched", folder)
	}
	return files, nil
}

func indexFile(ctx context.Context, path string, chain *poolstate.Chain) ([]entry, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r, err := openReader(path)
	if err != nil {
		return nil, err
	}
	defer r.close()

	var entries []entry
	for ctx.Err() == nil {
		at := location{path, r.position}
		block, err := r.next()
		switch {
		case errors.Is(err, io.EOF) && len(entries) == 0:
			return nil, errCutShort
		case errors.Is(err, io.EOF):
			return entries, nil
		case err != nil:
			return nil, err
		}
		header, created, err := poolstate.Created(chain, block)
		if err != nil {
			return nil, fmt.Errorf("%w; it is damaged, or is not a .binpb or .dbin file", err)
		}
		if err := checkHeader(header, chain); err != nil {
			return nil, err
		}
		entries = append(entries, entry{header, at, crc32.ChecksumIEEE(block), created})
	}
	return nil, ctx.Err()
}

func checkHeader(h poolstate.Header, chain *poolstate.Chain) error {
	if h.Number > math.MaxInt64 {
		return fmt.Errorf("block number %d is beyond any chain's", h.Number)
	}
	if known := chain.KnownBlock; known != nil && known.Number == h.Number && known.Hash != h.Hash {
		return fmt.Errorf("its block %d is %s, and on %s that block is %s; name the files' chain with --chain", h.Number, h.Hash, chain.Name, known.Hash)
	}
	return nil
}

// inChainOrder sorts entries and keeps one for each block, if they are all of one chain.
func inChainOrder(entries []entry) ([]entry, error) {
	// Of two copies the more detailed wins, and then the newer, so that file names decide nothing.
	worth := func(e entry) int32 {
		if e.Base {
			return -1
		}
		return e.Version
	}
	slices.SortStableFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(worth(b), worth(a)))
	})
	blocks := entries[:0]
	for _, e := range entries {
		if len(blocks) == 0 {
			blocks = append(blocks, e)
			continue
		}
		switch last := blocks[len(blocks)-1]; {
		case e.Number == last.Number && e.Hash == last.Hash:
		case e.Number == last.Number:
			return nil, fmt.Errorf("block %d is %s in %s and %s in %s; remove the one that a reorg replaced",
				e.Number, last.Hash, last.path, e.Hash, e.path)
		case e.Number == last.Number+1 && e.ParentHash != last.Hash:
			return nil, fmt.Errorf("block %d in %s follows %s, but block %d in %s is %s; remove the one that a reorg replaced",
				e.Number, e.path, e.ParentHash, last.Number, last.path, last.Hash)
		default:
			blocks = append(blocks, e)
		}
	}
	return blocks, nil
}

// inFile names the file in err, once. It keeps nil.
func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("block file %s: %w", path, err)
}
