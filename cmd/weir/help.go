package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// fewFlags is how many a command's help shows as one list.
const fewFlags = 10

// helpGroups are the headings of a longer list, each with its flags. The first is what most runs need.
var helpGroups = []struct{ heading, flags string }{
	{"Main flags", "dsn loader endpoint blocks chain schema start-block stop-block listen rpc repair follow print json hand-back"},
	{"What to check", "sample all rpc-rate rpc-batch max-lag checkpoint damaged-only drop-extra-events add-checksums accept-counts package"},
	{"The old sink", "cursors-table cursor-file-path module-hash leave watch restore-cursor"},
	{"The module and its tables", "network params proto-file-override bytes-encoding allow-additions skip-row-check trust-override lossy-text unbounded"},
	{"Pools that the source does not show", "pools replace-pools new-pools-only"},
	{"The endpoint", "plaintext insecure header api-key-envvar api-token-envvar compression networks-registry endpoint-chain first-block " +
		"final-blocks-only development-mode limit-processed-blocks max-retries stall-timeout"},
	{"Speed", "shard lanes decode-workers db-connections write-mode db-write-target-duration db-write-max-size max-connection-age"},
	{"The spool", "spool-dir spool-max-size spool-max-idle spool-compression"},
	{"Keys and foreign keys", "apply-constraints history-start disable-primary-keys disable-unique-constraints disable-foreign-keys " +
		"disable-block-number-index constraints-parallelism constraints-work-mem"},
	{"Access to the loader", "token token-file tls-cert tls-key tls-client-ca loader-token loader-ca loader-cert loader-key loader-plaintext"},
	{"Monitoring", "prometheus-addr pprof-listen-addr"},
}

// groupHelp has root, and every command under it, list its flags by what they are for.
func groupHelp(root *cobra.Command) {
	cobra.AddTemplateFunc("groupedFlags", groupedFlags)
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "Flags:\n{{.LocalFlags.FlagUsages", "{{groupedFlags .LocalFlags", 1))
}

func groupedFlags(all *pflag.FlagSet) string {
	left := map[string]*pflag.Flag{}
	all.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			left[flag.Name] = flag
		}
	})
	if len(left) <= fewFlags {
		return "Flags:\n" + all.FlagUsages()
	}
	var text []string
	show := func(heading string, names []string) {
		group := pflag.NewFlagSet("", pflag.ContinueOnError)
		group.SortFlags = false
		for _, name := range names {
			// To a loader, --plaintext is about its own address.
			if flag := left[name]; flag != nil && (name != "plaintext" || all.Lookup("listen") == nil || heading == "Other flags") {
				group.AddFlag(flag)
				delete(left, name)
			}
		}
		if group.HasFlags() {
			text = append(text, heading+":\n"+group.FlagUsages())
		}
	}
	for _, group := range helpGroups {
		show(group.heading, strings.Fields(group.flags))
	}
	show("Other flags", slices.Sorted(maps.Keys(left)))
	return strings.Join(text, "\n")
}
