package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// readEnvironment gives each flag that was not typed the value of its WEIR_*
// variable. The flag does not count as typed, so that one environment can serve
// several commands.
func readEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableOf(flag)
		if flag.Changed || flag.Name == "help" || flag.Name == "version" {
			return
		}
		for line := range strings.Lines(os.Getenv(variable)) {
			if value := strings.TrimSpace(line); value != "" {
				if err := flag.Value.Set(value); err != nil {
					errs = append(errs, invalidValue(variable, flag, err))
				}
			}
		}
	})
	return errors.Join(errs...)
}

func variableOf(flag *pflag.Flag) string {
	return "WEIR_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// flagGroup registers some flags, and returns them as a set of their own.
func flagGroup(flags *pflag.FlagSet, register func(*pflag.FlagSet)) *pflag.FlagSet {
	group := pflag.NewFlagSet("", pflag.ContinueOnError)
	group.SortFlags = false
	register(group)
	flags.AddFlagSet(group)
	return group
}

// refuseTyped fails if one of the named flags, or with no names any flag, was typed.
func refuseTyped(flags *pflag.FlagSet, when string, names ...string) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if err == nil && flag.Changed && (len(names) == 0 || slices.Contains(names, flag.Name)) {
			err = fmt.Errorf("--%s has no effect %s: leave it out", flag.Name, when)
		}
	})
	return err
}

func noArgs(cmd *cobra.Command, args []string) error {
	switch {
	case slices.ContainsFunc(args, credential.MatchString):
		return errStraySecret
	case len(args) > 0 && cmd.HasSubCommands():
		return fmt.Errorf("`%s` has no command %q: see `%[1]s --help`", cmd.CommandPath(), args[0])
	case len(args) > 0:
		return fmt.Errorf("`%s` takes only flags: see `%[1]s --help`", cmd.CommandPath())
	}
	return nil
}

// packageArgs accepts PACKAGE [MODULE].
func packageArgs(cmd *cobra.Command, args []string) error {
	if slices.ContainsFunc(args, isStraySecret) {
		return errStraySecret
	}
	if len(args) < 1 || len(args) > 2 {
		return fmt.Errorf("give a package, and at most one module: `%s pool-state`, or the path, URL or name@version of an .spkg", cmd.CommandPath())
	}
	return nil
}

// byteSize is a flag such as 512MiB.
type byteSize int64

func (b *byteSize) Type() string { return "size" }

func (b *byteSize) String() string {
	if *b == 0 {
		return "0" // which help leaves out
	}
	return strings.ReplaceAll(humanize.IBytes(uint64(*b)), " ", "")
}

func (b *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > math.MaxInt64 {
		return errors.New("give a size above zero, such as 512MiB")
	}
	*b = byteSize(n)
	return nil
}
