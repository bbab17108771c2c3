// Command mutants shows that the simulation of pkg/ledger fails when any one rule is taken out.
//
// It finds the rules in the package's source (mutate.go), so a new one is tried without being listed.
// It builds the simulation once, over an overlay in which each rule has a switch, and runs it once
// for each, with the tests of the rules that it leaves out (TestRule…). A mutant may survive only
// if survivors.txt says why. Run it from the repository's root:
//
//	make mutants
//	go run ./dev/mutants -v -only startedBy
package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const ledgerDir = "pkg/ledger"

// ruleless are the files that refuse, cut, drop and fence nothing.
var ruleless = []string{"constraints.go", "errors.go", "format1.go", "proto.go", "recipe.go"}

// unsimulated matches the mutants of rules that only some databases and datasets have: limits, intents,
// doubts, versions of the tables, and adoption. Those are tested against the databases.
var unsimulated = regexp.MustCompile(`^(limits|intent|doubt|version|adoption)\.go|` +
	`Limits|Intent|Intended|[rR]eplay|Appends|begun|Doubt|Version|Writing|evolution|edits\.|Script|HasRun|Adoption|Dropping|LastTime|Turn|check(CutBack|Upgradable)`)

//go:embed survivors.txt
var survivors string

var (
	only    = flag.String("only", "", "try only the mutants with this in their names")
	seed    = flag.Uint64("seed", 1, "the simulation's first seed")
	verbose = flag.Bool("v", false, "say how each mutant fails")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "mutants")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	simulation, names, err := build(ctx, dir)
	if err != nil {
		return fmt.Errorf("build the mutants: %w", err)
	}
	began := time.Now()
	switch failure, err := simulate(ctx, simulation, 0, 0); {
	case err != nil:
		return err
	case failure != "":
		return fmt.Errorf("the simulation fails with no rule taken out: %s", failure)
	}
	limit := 10 * time.Since(began) // A mutant may loop for ever.

	var tried []*mutant
	var trials errgroup.Group
	trials.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range names {
		if m := (&mutant{name: name}); strings.Contains(name, *only) && !unsimulated.MatchString(name) {
			tried = append(tried, m)
			trials.Go(func() (err error) {
				m.failure, err = simulate(ctx, simulation, i+1, limit)
				return err
			})
		}
	}
	if err := trials.Wait(); err != nil {
		return err
	}
	return judge(tried)
}

type mutant struct {
	name string
	// failure is empty if it survives.
	failure string
}

// judge fails unless the survivors are exactly those of survivors.txt.
func judge(tried []*mutant) error {
	if len(tried) == 0 {
		return fmt.Errorf("no mutant has %q in its name", *only)
	}
	excused := slices.DeleteFunc(strings.Split(survivors, "\n"), func(line string) bool {
		return line == "" || line[0] == '#' || !strings.Contains(line, *only)
	})
	var survived []string
	var faults []error
	for _, m := range tried {
		switch {
		case m.failure == "":
			survived = append(survived, m.name)
			if !slices.Contains(excused, m.name) {
				faults = append(faults, fmt.Errorf("survives, so strengthen the simulation or say why in survivors.txt: %s", m.name))
			}
		case *verbose:
			fmt.Printf("%s\n\t%s\n", m.name, m.failure)
		}
	}
	for _, name := range excused {
		if !slices.Contains(survived, name) {
			faults = append(faults, fmt.Errorf("fails or is gone, so take it out of survivors.txt: %s", name))
		}
	}
	fmt.Printf("%d of %d mutants fail the simulation, and %d survive\n", len(tried)-len(survived), len(tried), len(survived))
	return errors.Join(faults...)
}

// build returns the simulation's binary, and the names of the mutants that it can be.
func build(ctx context.Context, dir string) (binary string, names []string, err error) {
	files, err := os.ReadDir(ledgerDir)
	if err != nil {
		return "", nil, err
	}
	var m mutator
	sources := map[string][]byte{"switchboard.go": []byte(switchboard)}
	for _, f := range files {
		if name := f.Name(); filepath.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go") && !slices.Contains(ruleless, name) && !unsimulated.MatchString(name) {
			if sources[name], err = m.rewrite(filepath.Join(ledgerDir, name)); err != nil {
				return "", nil, err
			}
		}
	}
	replace := map[string]string{}
	for name := range sources {
		replace[filepath.Join(ledgerDir, name)] = filepath.Join(dir, name)
	}
	if sources["overlay.json"], err = json.Marshal(map[string]any{"Replace": replace}); err != nil {
		return "", nil, err
	}
	for name, text := range sources {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			return "", nil, err
		}
	}
	binary = filepath.Join(dir, "simulation")
	compile := exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-overlay", filepath.Join(dir, "overlay.json"), "-o", binary, "./"+ledgerDir)
	compile.Stderr = os.Stderr
	return binary, m.names, compile.Run()
}

var cause = regexp.MustCompile(`seed \d+: .*|panic: test timed out.*|--- FAIL: TestRule\w+`)

// simulate returns how mutant n fails, or nothing if it passes. Mutant 0 is the package as it is.
func simulate(ctx context.Context, binary string, n int, limit time.Duration) (failure string, err error) {
	test := exec.CommandContext(ctx, binary, "-test.run=^TestSimulation$|^TestRule", "-test.failfast", "-test.timeout="+limit.String(), fmt.Sprint("-seed=", *seed))
	test.Env = append(os.Environ(), fmt.Sprint("MUTANT=", n), "GOMAXPROCS=1")
	output, err := test.CombinedOutput()
	if failure = string(cause.Find(output)); err != nil && failure == "" {
		return "", fmt.Errorf("run mutant %d: %w: %s", n, err, output)
	}
	return failure, nil
}
