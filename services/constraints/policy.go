package constraints

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// ChangePolicy gives a dataset the changes, if the database can follow them.
func (s *Service) ChangePolicy(l *ledger.Ledger, changes *loaderv1.ConstraintPolicy) (err error) {
	if l.Constraints, err = ChangePolicy(l.Constraints, changes, l.Layout); err != nil {
		return err
	}
	c := l.Constraints
	if s.constrainer == nil && (c.When == ledger.Always || c.NoForeignKeys || c.NoBlockIndex || len(c.NoPrimaryKeys)+len(c.NoUnique) > 0) {
		return status.Errorf(codes.InvalidArgument, "%s: leave out --apply-constraints and the --disable-* flags", nothingToBuild)
	}
	return nil
}

// ChangePolicy returns c with the fields that changes has.
func ChangePolicy(c ledger.Constraints, changes *loaderv1.ConstraintPolicy, layout schema.Layout) (_ ledger.Constraints, err error) {
	if changes == nil {
		return c, nil
	}
	if edits.In(layout) && (changes.GetDisableForeignKeys() || len(changes.GetDisablePrimaryKeys().GetNames())+len(changes.GetDisableUniqueConstraints().GetNames()) > 0) {
		return c, status.Error(codes.InvalidArgument, "the tables are your own, and keep the keys that you gave them: leave out the --disable-* flags, "+
			"and set indexes and foreign keys aside with `weir constraints drop`")
	}
	if changes.ApplyConstraints != nil {
		c.When = ledger.When(changes.GetApplyConstraints())
		if !slices.Contains([]ledger.When{ledger.Auto, ledger.Manual, ledger.Always}, c.When) {
			return c, status.Errorf(codes.InvalidArgument, "--apply-constraints is %.40q: use auto, manual or always", c.When)
		}
	}
	if typed := changes.GetDisablePrimaryKeys(); typed != nil {
		if c.NoPrimaryKeys, err = findTables(layout, typed.GetNames()); err != nil {
			return c, err
		}
	}
	if typed := changes.GetDisableUniqueConstraints(); typed != nil {
		if c.NoUnique, err = findTables(layout, typed.GetNames()); err != nil {
			return c, err
		}
	}
	if changes.DisableForeignKeys != nil {
		c.NoForeignKeys = changes.GetDisableForeignKeys()
	}
	if changes.DisableBlockNumberIndex != nil {
		c.NoBlockIndex = changes.GetDisableBlockNumberIndex()
	}
	return c, nil
}

// findTables takes names in any letter case, as PostgreSQL would.
func findTables(layout schema.Layout, typed []string) (ledger.Tables, error) {
	var found ledger.Tables
	for _, name := range typed {
		name = strings.TrimSpace(name)
		if strings.EqualFold(name, ledger.AllTables) {
			return ledger.Tables{ledger.AllTables}, nil
		}
		i := slices.IndexFunc(layout.Tables, func(t schema.Table) bool {
			return strings.EqualFold(name, t.Name) || strings.EqualFold(name, t.PostgresName())
		})
		if i < 0 {
			return nil, status.Errorf(codes.InvalidArgument, "there is no table %.80q to leave constraints out of: `weir setup --print` shows the tables", name)
		}
		if !found.Has(layout.Tables[i].Name) {
			found = append(found, layout.Tables[i].Name)
		}
	}
	return found, nil
}

func describePolicy(c ledger.Constraints) *loaderv1.ConstraintPolicy {
	return &loaderv1.ConstraintPolicy{
		ApplyConstraints:         new(string(cmp.Or(c.When, ledger.Auto))),
		DisablePrimaryKeys:       &loaderv1.ConstraintPolicy_Tables{Names: c.NoPrimaryKeys},
		DisableUniqueConstraints: &loaderv1.ConstraintPolicy_Tables{Names: c.NoUnique},
		DisableForeignKeys:       &c.NoForeignKeys,
		DisableBlockNumberIndex:  &c.NoBlockIndex,
	}
}
