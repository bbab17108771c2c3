package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/verify"
)

// mend reloads damaged blocks, and fails unless it could reload all and recheck then has no finding in them.
func (f *checkFlags) mend(ctx context.Context, a *app, d *openDataset, damaged, disputed span.Set, out io.Writer,
	recheck func(reloaded span.Set) (findings uint64, err error),
) error {
	reloaded, err := f.reload(ctx, a, d, damaged, disputed, out)
	if err != nil {
		return err
	}
	findings, err := recheck(reloaded)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Reloaded and checked %s: %s.\n", countOf(reloaded.Len(), "block"), countOf(findings, "finding"))
	if findings > 0 {
		return errors.New("the reloaded blocks have findings too: try another source")
	}
	if left := damaged.Minus(reloaded); len(left) > 0 {
		return fmt.Errorf("%s could not be repaired", countOf(left.Len(), "block"))
	}
	return nil
}

// reload loads damaged blocks again, and says which it leaves alone. It returns those that it loaded.
func (f *checkFlags) reload(ctx context.Context, a *app, d *openDataset, damaged, disputed span.Set, out io.Writer) (span.Set, error) {
	src, err := f.openSource(ctx, a, d, d.Module.Name)
	if err != nil {
		return nil, err
	}
	if src.Identity.GetHash() != d.Module.Hash {
		return nil, fmt.Errorf("module %s has hash %s, and the dataset was filled by %s: name that package with --package", d.Module.Name, src.Identity.GetHash(), d.Module.Hash)
	}
	conn, err := f.dataset.database.startLoader(ctx, a)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	f.run.dataset.schema = d.schema
	config, err := f.run.config(a, src, conn)
	if err != nil {
		return nil, err
	}
	// The spool holds the owner's id. It outlives a repair that is cut short, so that the next can go on with its claims.
	config.Spool.Dir += ",repair"
	_, statErr := os.Stat(config.Spool.Dir)
	if d.Ledger, err = d.readLedger(ctx); err != nil {
		return nil, err
	}

	leave := func(blocks span.Set, why string) {
		kept := damaged.Minus(blocks)
		for _, s := range damaged.Minus(kept) {
			fmt.Fprintln(out, verify.Finding{Blocks: s, Problem: "not repaired: " + why})
		}
		damaged = kept
	}
	leave(damaged.Minus(d.Repairable(damaged, statErr == nil)), "another writer has yet to load it; if that one has gone, run `weir sink` for the range")
	leave(damaged.Minus(src.available), "the source does not have it")
	if !f.dropExtra {
		leave(disputed, "the source lacks what the dataset has; check it against another, or pass --drop-extra-events")
	}
	if len(damaged) == 0 {
		return nil, nil
	}

	config.Blocks, config.Repair, config.FinalOnly, config.ResumeTail, config.Lowest, config.Constraints = damaged, true, true, false, nil, nil
	config.Reloadable = damaged
	err = runExtractor(ctx, a, config)
	if err == nil || status.Code(err) == codes.FailedPrecondition && !segment.HasSegments(config.Spool.Dir) {
		err = errors.Join(err, os.RemoveAll(config.Spool.Dir))
	}
	if err != nil {
		return nil, err
	}
	d.Ledger, err = d.readLedger(ctx)
	return damaged, err
}
