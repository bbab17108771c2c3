package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/spkg"
)

// This file takes the command lines of `substreams sink`, and hands them to Weir's own commands.

// upstreamFlag is one that some command of Weir's lacks. It is accepted with the reason why it is
// needless, or refused with what to use, or sets Weir's own flags.
type upstreamFlag struct {
	name, short string
	isSwitch    bool

	needless, refusal string
	sets              func(value string) (map[string]string, error)
}

const (
	sizedByTime = "--db-write-target-duration sizes commits, and at the head each block is one"
	keptOnDisk  = "blocks wait in the spool for as long as the database takes"
	inTheLedger = "progress is in the schema's ledger, and only `weir adopt` needs to know where the old sink kept it"
	noIPFS      = "nothing is read from IPFS"
	ownProtos   = "give --proto-file-override a .proto file, or pack the descriptors with `substreams pack`"
	knownHere   = "this command needs only what the dataset has recorded"
)

var upstreamFlags = []upstreamFlag{
	{name: "batch-block-flush-interval", needless: sizedByTime},
	{name: "batch-row-flush-interval", needless: sizedByTime},
	{name: "live-block-flush-interval", needless: sizedByTime},
	{name: "flush-interval", needless: sizedByTime},
	{name: "block-batch-size", needless: sizedByTime},
	{name: "decode-batch-size", needless: "blocks are encoded one by one, on --decode-workers"},
	{name: "flush-retry-count", needless: keptOnDisk},
	{name: "flush-retry-delay", needless: keptOnDisk},
	{name: "query-retry-count", needless: keptOnDisk},
	{name: "query-retry-sleep", needless: keptOnDisk},
	{name: "cursors-table", needless: inTheLedger},
	{name: "cursor-file-path", needless: inTheLedger},
	{name: "sink-info-folder", needless: "the ledger records the tables' layout"},
	{name: "history-table", needless: "Weir keeps a journal of its own for undo"},
	{name: "constraints-per-transaction", needless: "each constraint commits on its own, --constraints-parallelism at a time"},
	{name: "force-protocol-version", needless: "Weir speaks version 2, which every endpoint serves"},
	{name: "skip-package-validation", isSwitch: true, needless: "Weir checks only what it needs of a package"},
	{name: "ignore-duplicate-table-errors", isSwitch: true, needless: "a dataset runs each script only once"},
	{name: "ipfs-url", needless: noIPFS},
	{name: "ipfs-timeout", needless: noIPFS},
	{name: "pprof-listen-addr", needless: "only a run serves profiles"},
	{name: "bytes-encoding", needless: knownHere},
	{name: "proto-file-override", needless: knownHere},
	{name: "network", needless: knownHere},
	{name: "params", short: "p", needless: knownHere},
	{name: "constraints-work-mem", needless: "a drop builds nothing"},
	{name: "disable-foreign-keys", isSwitch: true, needless: knownHere},
	{name: "disable-block-number-index", isSwitch: true, needless: knownHere},
	{name: "disable-primary-keys", needless: knownHere},
	{name: "disable-unique-constraints", needless: knownHere},

	{name: "noop-mode", isSwitch: true, refusal: "it would load no rows; to warm an endpoint's cache, use `substreams sink noop`"},
	{name: "proto-path", refusal: ownProtos},
	{name: "proto-descriptor-set", refusal: ownProtos},
	{name: "postgraphile", isSwitch: true, refusal: "after setup, run COMMENT ON TABLE … IS '@omit' for _blocks_ and each table named _weir_*"},

	{name: "delay-before-start", sets: func(value string) (map[string]string, error) {
		if _, err := time.ParseDuration(value); err != nil {
			return nil, errors.New("give a duration, such as 30s")
		}
		return map[string]string{}, nil
	}},
	{name: "on-module-hash-mismatch", sets: onMismatch},
	{name: "on-module-hash-mistmatch", sets: onMismatch},
	{name: "infinite-retry", isSwitch: true, sets: always("max-retries", "-1")},
	{name: "system-tables-only", isSwitch: true, sets: always("script", os.DevNull)},
	{name: "no-constraints", isSwitch: true, sets: always("disable-foreign-keys", "true", "disable-primary-keys", "all", "disable-unique-constraints", "all")},
	{name: "metrics-listen-addr", sets: func(value string) (map[string]string, error) { return map[string]string{"prometheus-addr": value}, nil }},
	{name: "clickhouse-cluster", sets: func(value string) (map[string]string, error) { return map[string]string{"cluster": value}, nil }},
}

func always(namesAndValues ...string) func(string) (map[string]string, error) {
	flags := map[string]string{}
	for pair := range slices.Chunk(namesAndValues, 2) {
		flags[pair[0]] = pair[1]
	}
	return func(string) (map[string]string, error) { return flags, nil }
}

// onMismatch lets another version of the module go on, but only one under which the rows so far can stay.
func onMismatch(value string) (map[string]string, error) {
	switch strings.ToLower(value) {
	case "error":
		return map[string]string{}, nil
	case "warn", "ignore":
		return map[string]string{"allow-additions": "true"}, nil
	}
	return nil, errors.New("use error, warn or ignore")
}

// newUpstreamCommand is `substreams sink postgres` or `clickhouse`, with all that is under it.
func newUpstreamCommand(a *app, driver db.Driver) *cobra.Command {
	cmd := asUpstream(a, driver, newPlainSinkCommand(a), driver.Name, "weir sink")
	constraints := &cobra.Command{
		Use: "constraints", Short: "`weir constraints`, with the command line of `substreams sink`", Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	constraints.AddCommand(
		asUpstream(a, driver, newApplyCommand(a), "apply", "weir constraints apply"),
		asUpstream(a, driver, newDropCommand(a), "drop", "weir constraints drop"))
	cmd.AddCommand(asUpstream(a, driver, newSetupCommand(a), "setup", "weir setup"), constraints)
	const byCopy = "a run loads by COPY, with no files in between; use `weir sink` with -s and -t"
	for name, instead := range map[string]string{
		"generate-csv": byCopy, "inject-csv": byCopy,
		"tools": "`weir status` shows what is loaded, -s and -t say what to load, and `weir reload` loads blocks again",
	} {
		cmd.AddCommand(&cobra.Command{
			Use: name, Hidden: true, DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error { return fmt.Errorf("there is no %s: %s", name, instead) },
		})
	}
	return cmd
}

// asUpstream gives one of Weir's commands the name, the arguments and the flags that `substreams sink` has for it.
func asUpstream(a *app, driver db.Driver, cmd *cobra.Command, name, own string) *cobra.Command {
	cmd.Use, cmd.Example = name+" [PACKAGE [MODULE]]", ""
	cmd.Short = "`" + own + "`, with the command line of `substreams sink`"
	cmd.Long = cmd.Short + ".\nIt takes the flags of both (docs/from-substreams-sink.md). PACKAGE is by default ./substreams.yaml."
	cmd.Args = func(cmd *cobra.Command, args []string) error { return packageArgs(cmd, orManifest(args)) }
	added, run := addUpstreamFlags(cmd.Flags()), cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		flags := cmd.Flags()
		if err := cmp.Or(checkDatabase(flags, driver), translate(a, flags, added)); err != nil {
			return err
		}
		if delay, _ := time.ParseDuration(flags.Lookup("delay-before-start").Value.String()); delay > 0 {
			a.log.Info("waiting before the start", "for", delay.String())
			select {
			case <-time.After(delay):
			case <-cmd.Context().Done():
				return errors.New("interrupted before the start")
			}
		}
		if endpoint := flags.Lookup("endpoint"); endpoint != nil && networkName.MatchString(endpoint.Value.String()) {
			found, err := endpointOf(cmd.Context(), a, endpoint.Value.String(), flags.Lookup("networks-registry").Value.String())
			if err = cmp.Or(err, endpoint.Value.Set(found)); err != nil {
				return err
			}
		}
		return run(cmd, orManifest(args))
	}
	return cmd
}

var networkName = regexp.MustCompile(`^[\w-]+$`)

func orManifest(args []string) []string {
	if len(args) == 0 {
		return []string{"./substreams.yaml"}
	}
	return args
}

// addUpstreamFlags returns those that a command lacked. Its help lists no flag, since two other commands' do.
func addUpstreamFlags(flags *pflag.FlagSet) (added []upstreamFlag) {
	for _, f := range upstreamFlags {
		switch {
		case flags.Lookup(f.name) != nil:
			continue
		case f.isSwitch:
			flags.Bool(f.name, false, "")
		default:
			flags.StringP(f.name, f.short, "", "")
		}
		added = append(added, f)
	}
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	return added
}

func checkDatabase(flags *pflag.FlagSet, wanted db.Driver) error {
	dsn, err := (&databaseFlags{dsn: flags.Lookup("dsn").Value.String()}).parseDSN()
	if err == nil && !slices.Contains(wanted.Schemes, dsn.Scheme) {
		return fmt.Errorf("the DSN is not for %s: give one that begins with %s://, or name the other database", wanted.Name, wanted.Schemes[0])
	}
	return nil // The command says what else is wrong with it.
}

func translate(a *app, flags *pflag.FlagSet, added []upstreamFlag) error {
	for _, f := range added {
		switch value := flags.Lookup(f.name).Value.String(); {
		case value == "" || f.isSwitch && value == "false":
		case f.refusal != "":
			return fmt.Errorf("--%s is not supported: %s", f.name, f.refusal)
		case f.needless != "":
			a.log.Info("--" + f.name + " is not needed: " + f.needless)
		default:
			own, err := f.sets(value)
			for name, value := range own {
				if flags.Lookup(name) == nil {
					a.log.Info("--" + f.name + " is not needed: " + knownHere)
					break
				}
				err = errors.Join(err, flags.Set(name, value))
			}
			if err != nil {
				return fmt.Errorf("--%s: %w", f.name, err)
			}
		}
	}
	return nil
}

// newRunCommand answers the standalone sink's `run DSN MANIFEST [START:STOP]` with Weir's command.
func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run DSN MANIFEST [START:STOP]", Hidden: true,
		// Here a DSN is an argument, and is never printed.
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return cmd.Root().PersistentPreRunE(cmd, nil) },
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 || len(args) > 3 || slices.ContainsFunc(args[1:], isStraySecret) {
				return errors.New("to load a package, use `weir sink PACKAGE --dsn DSN`")
			}
			return fmt.Errorf("this is the command line of substreams-sink-sql. With the DSN in $DSN, Weir's is:\n\n  %s\n\n"+
				"If that sink has filled the tables, first stop it and run `weir adopt` (docs/from-substreams-sink.md)", equivalent(cmd.Flags(), args))
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(newPlainSinkCommand(new(app)).Flags()) // Of no app, so that nothing is served.
	addUpstreamFlags(cmd.Flags())
	return cmd
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func equivalent(flags *pflag.FlagSet, args []string) string {
	quoted := func(word string) string {
		if plainWord.MatchString(word) {
			return word
		}
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	database := drivers[0]
	for _, driver := range drivers {
		if scheme, _, _ := strings.Cut(args[0], "://"); slices.Contains(driver.Schemes, scheme) {
			database = driver
		}
	}
	words := []string{"weir sink", database.Name, quoted(spkg.Redact(args[1])), `--dsn "$DSN"`}
	if len(args) == 3 {
		start, stop, isRange := strings.Cut(args[2], ":")
		if !isRange { // One number is where to stop.
			start, stop = "", start
		}
		if start != "" {
			words = append(words, "-s", quoted(start))
		}
		if stop != "" {
			words = append(words, "-t", quoted(stop))
		}
	}
	flags.Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if slices.Contains(secretFlags, flag.Name) || flag.Name == "params" || strings.Contains(value, "@") {
				value = hidden
			}
			words = append(words, "--"+flag.Name+"="+quoted(value))
		}
	})
	return strings.Join(words, " ")
}
