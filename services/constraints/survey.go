package constraints

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// maxNamed is how many constraints one line names.
const maxNamed = 12

// Making an instrument fails only for a bad name.
var missingConstraints, _ = otel.Meter("github.com/weir-data/weir/services/constraints").Int64Gauge("weir.loader.missing_constraints",
	metric.WithDescription("Constraints that a dataset's policy asks for and its tables lack."))

// survey says which of a dataset's constraints exist, and what will build the rest.
func (s *Service) survey(ctx context.Context, name string, l *ledger.Ledger) (*loaderv1.ConstraintsServiceStatusResponse, error) {
	if s.constrainer == nil {
		return &loaderv1.ConstraintsServiceStatusResponse{Schema: name, Complete: true, Summary: nothingToBuild}, nil
	}
	found, err := s.inspect(ctx, name, l)
	if err != nil {
		return nil, err
	}
	all := slices.Concat(found.BlockIndexes, found.Constraints)
	return &loaderv1.ConstraintsServiceStatusResponse{
		Schema: name, Policy: describePolicy(l.Constraints), Constraints: all,
		Running: found.Running, Complete: len(missing(all)) == 0, Summary: summarize(name, l.Constraints, found),
	}, nil
}

// inspect reads the catalog, and keeps the metric up to date.
func (s *Service) inspect(ctx context.Context, name string, l *ledger.Ledger) (db.Survey, error) {
	found, err := s.constrainer.Survey(ctx, name, l.Dataset)
	if err == nil {
		missingConstraints.Record(ctx, int64(len(missing(found.BlockIndexes))+len(missing(found.Constraints))), metric.WithAttributes(attribute.String("schema", name)))
	}
	return found, err
}

// Greet compares the policy with the catalog for a run that starts, begins to
// build what the policy does not let wait, and returns what the user should know.
func (s *Service) Greet(ctx context.Context, name string, l *ledger.Ledger, wanted span.Span) ([]string, error) {
	if s.constrainer == nil {
		return nil, nil
	}
	found, err := s.inspect(ctx, name, l)
	if err != nil {
		return nil, err
	}
	switch pass := (db.Pass{Schema: name, Goal: db.BuildAll, Effort: s.effort}); {
	case l.Constraints.When == ledger.Always && len(missing(found.Constraints)) > 0:
		found.Running = true
		s.startPass(pass, nil)
	case len(missing(found.BlockIndexes)) > 0:
		pass.Goal = db.BuildBlockIndexes
		s.startPass(pass, nil)
	}

	var notices []string
	if len(missing(found.BlockIndexes))+len(missing(found.Constraints)) > 0 {
		notices = append(notices, summarize(name, l.Constraints, found))
	}
	if built := inStates(found.Constraints, loaderv1.Constraint_STATE_PRESENT); len(built) > 0 && isBackfill(l, wanted) {
		notices = append(notices, fmt.Sprintf("this run loads history into tables that have %s, which takes several times as long as building them "+
			"afterwards: before a long backfill, run `weir constraints drop --schema %s` (docs/constraints.md)", english.Plural(len(built), "constraint", ""), shellWord(name)))
	}
	return notices, nil
}

// isBackfill reports whether a run has more to load than a tail that it left at the head.
func isBackfill(l *ledger.Ledger, wanted span.Span) bool {
	holes := span.Union(wanted).Minus(l.Held())
	tail, _ := l.Tail()
	return len(holes) > 1 || len(holes) == 1 && (!holes[0].IsOpen() || !tail.Live)
}

func missing(constraints []*loaderv1.Constraint) []*loaderv1.Constraint {
	return inStates(constraints, loaderv1.Constraint_STATE_ABSENT, loaderv1.Constraint_STATE_UNFINISHED)
}

func inStates(constraints []*loaderv1.Constraint, states ...loaderv1.Constraint_State) []*loaderv1.Constraint {
	return slices.DeleteFunc(slices.Clone(constraints), func(c *loaderv1.Constraint) bool { return !slices.Contains(states, c.GetState()) })
}

func summarize(name string, policy ledger.Constraints, found db.Survey) string {
	absent := missing(slices.Concat(found.BlockIndexes, found.Constraints))
	command := "`weir constraints apply --schema " + shellWord(name) + "`"
	remedy := command + " builds them"
	switch {
	case len(absent) == 0:
		return "every constraint that the policy asks for is there"
	case found.Running:
		remedy = "a pass is under way"
	case slices.ContainsFunc(absent, func(c *loaderv1.Constraint) bool { return c.GetFailure() != "" }):
		remedy = "the last pass failed, and `weir constraints status` says why; " + command + " tries again"
	case policy.AwaitsAuto():
		remedy = "they are built once a run follows the head with no gap behind it, or now by " + command
	}
	return fmt.Sprintf("%s absent (%s): %s", english.Plural(len(absent), "constraint is", "constraints are"), listNames(absent), remedy)
}

func listNames(constraints []*loaderv1.Constraint) string {
	var names []string
	for _, c := range constraints[:min(len(constraints), maxNamed)] {
		names = append(names, c.GetTable()+"."+c.GetName())
	}
	if more := len(constraints) - maxNamed; more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return strings.Join(names, ", ")
}

var plainWord = regexp.MustCompile(`^[\w.-]+$`)

// shellWord quotes a name for a command that the user will paste.
func shellWord(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}
