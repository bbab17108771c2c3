package mend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

// Runner runs an extractor to its end.
type Runner func(context.Context, extractor.Config) error

// Reload replaces c.Blocks with the output of c's module, which the dataset takes on.
// If it is cut short, the next one with the same spool goes on, and streams no block again.
func Reload(ctx context.Context, c extractor.Config, run Runner) error {
	described, err := c.Loader.Status(ctx, &loaderv1.StatusRequest{Schema: &c.Schema})
	if err != nil {
		return err
	}
	l, blocks := ledger.FromProto(described.GetDatasets()[0]), c.Blocks
	c.Spool.Dir += fmt.Sprintf(",reload-%d-%d", blocks.Hull().Start, blocks.Hull().Stop)
	owner := extractor.OwnerOf(c.Spool.Dir)

	// What it would refuse must not change the dataset's version either.
	if err := cmp.Or(checkMeant(l.Module, ledger.ModuleFromProto(c.Module.Identity)), l.Clone().Repair(owner, blocks)); err != nil {
		return err
	}
	for _, r := range l.Ranges {
		for _, s := range r.Stretches {
			if r.Repair && r.Owner == owner && s.Version == len(l.Versions) && l.Module.Hash == c.Module.Identity.GetHash() {
				blocks = blocks.Minus(span.Union(s.Span))
			}
		}
	}
	c.AllowAdditions = true
	return replace(ctx, c, blocks, run)
}

// checkMeant refuses what --allow-additions would take on, and is more likely a slip than the fix of a bug.
func checkMeant(was, is ledger.Module) error {
	const fix = "give it here too, or to do without, first run `weir setup --allow-additions`"
	switch {
	case !ledger.MayBeOneChain(was.ChainNames(), is.ChainNames()):
		return fmt.Errorf("the dataset is of chain %q, not %q: change the source or the chain's name", was.ChainNames()[0], is.ChainNames()[0])
	case was.Recipe.GetProtoFile() != "" && is.Recipe.GetProtoFile() == "":
		return fmt.Errorf("the dataset was filled with --proto-file-override %s: %s", was.Recipe.GetProtoFile(), fix)
	case len(was.Recipe.GetParams()) > 0 && len(is.Recipe.GetParams()) == 0 && was.Hash != is.Hash:
		return errors.New("the dataset was filled with --params: " + fix)
	}
	return nil
}

// replace gives up some blocks and loads them again. It removes the spool unless that has something to go on from.
func replace(ctx context.Context, c extractor.Config, blocks span.Set, run Runner) error {
	c.Blocks, c.Reloadable, c.Repair, c.FinalOnly, c.ResumeTail, c.Lowest, c.Constraints = blocks, blocks, true, true, false, nil, nil
	// The spool of a run that was cut short has the owner of its claims.
	isNew := extractor.OwnerOf(c.Spool.Dir) == ""
	err := run(ctx, c)
	if err == nil || isNew && status.Code(err) == codes.FailedPrecondition && !segment.HasSegments(c.Spool.Dir) {
		err = errors.Join(err, os.RemoveAll(c.Spool.Dir))
	}
	return err
}
