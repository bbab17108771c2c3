package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// One slip of the hand puts a password or a token where a name belongs, and from
// there it would reach a message, a log or a schema's name. So a flag that does
// not parse is never quoted, what is plainly a credential is refused before it is
// used, and what may be a token is hidden in the command's last words.

const (
	hidden = "[hidden]"
	// shortestToken keeps ordinary words from being hidden.
	shortestToken = 16
)

var (
	// secretFlags take credentials, and their own errors never quote them.
	secretFlags = []string{"dsn", "token", "loader-token", "header", "rpc"}
	// urlFlags take a URL, and print it without its credentials.
	urlFlags = []string{"endpoint", "parent", "networks-registry", "ipfs-url"}

	// credential matches a URL, a DSN in any form, a private key, or a flag that was taken for the value of the one before.
	credential = regexp.MustCompile(`(?i)://|^[^/]+[:;].*@|password\s*=|PRIVATE KEY|^\s*-+[a-z][a-z-]*[= ]`)
	// fetchableURL has the schemes of packages: those that Weir reads, and those for which it says what to do.
	fetchableURL = regexp.MustCompile(`(?i)^\s*(https?|gs|s3|az|ipfs)://`)
	flagName     = regexp.MustCompile(`^[a-z-]{1,32}$`)
	longRun      = regexp.MustCompile(fmt.Sprintf(`[[:alnum:]]{%d,}`, shortestToken))
)

var errStraySecret = errors.New("a DSN such as postgres://…, or a password, is no argument: give it with --dsn, or as WEIR_DSN")

// refuseSingleDash fails for -dsn, which pflag would read as -d, and -endpoint as -e with the value ndpoint.
func refuseSingleDash(root *cobra.Command, args []string) error {
	cmd, _, _ := root.Find(args)
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if name, ok := strings.CutPrefix(name, "-"); ok && cmd.Flag(name) != nil {
			return fmt.Errorf("write --%s with two dashes", name)
		}
	}
	return nil
}

// flagError says what pflag's error does, without what was typed.
func flagError(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		err = invalidValue("--"+invalid.GetFlag().Name, invalid.GetFlag(), invalid.Unwrap())
	} else if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		err = unknownFlag(unknown)
	} else if _, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		err = errors.New("a flag must be two dashes and a name")
	}
	return fmt.Errorf("%w: see `%s --help`", err, cmd.CommandPath())
}

// invalidValue is for the value that source, a flag or its variable, gave.
func invalidValue(source string, flag *pflag.Flag, cause error) error {
	// The standard library's parsers quote their input, and Weir's own do not.
	if strings.Contains(cause.Error(), `"`) {
		kind, usage := pflag.UnquoteUsage(flag)
		kind = cmp.Or(flag.Value.Type(), kind)
		return fmt.Errorf("%s is not a valid %s (%s)", source, kind, usage)
	}
	return fmt.Errorf("%s: %w", source, cause)
}

func unknownFlag(err *pflag.NotExistError) error {
	name := err.GetSpecifiedName()
	if err.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("unknown flag: -%s (a flag's long name takes two dashes)", name)
	}
	for _, secret := range secretFlags {
		if rest, ok := strings.CutPrefix(name, secret); ok && rest != "" {
			return fmt.Errorf("unknown flag: --%s…", secret)
		}
	}
	if slices.ContainsFunc(upstreamFlags, func(f upstreamFlag) bool { return f.name == name }) {
		return fmt.Errorf("--%s is a flag of `substreams sink`, whose command line `weir sink postgres` and `weir sink clickhouse` take", name)
	}
	if !flagName.MatchString(name) {
		return errors.New("a flag's name holds more than lower-case letters and dashes: write it as --name=value")
	}
	return err
}

// refuseMisplacedSecrets fails if an argument, or a flag that takes none, holds a credential.
func refuseMisplacedSecrets(cmd *cobra.Command, args []string) (err error) {
	if cmd.DisableFlagParsing { // Shell completion, whose arguments are a command line.
		return nil
	}
	if slices.ContainsFunc(args, isStraySecret) {
		return errStraySecret
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if err == nil && slices.ContainsFunc(values, func(value string) bool { return isMisplaced(flag.Name, value) }) {
			source := "--" + flag.Name
			if !flag.Changed {
				source = variableOf(flag)
			}
			_, usage := pflag.UnquoteUsage(flag)
			err = fmt.Errorf("%s looks like a DSN, a URL, a key or another flag, which it does not take (%s)", source, usage)
		}
	})
	return err
}

// isStraySecret lets a package's URL pass, which is printed without its credentials.
func isStraySecret(arg string) bool {
	return credential.MatchString(arg) && !fetchableURL.MatchString(arg)
}

func isMisplaced(flag, value string) bool {
	switch {
	case slices.Contains(secretFlags, flag), slices.Contains(urlFlags, flag) && fetchableURL.MatchString(value):
		return false
	case flag == "params": // A module's params may be any text, and are never printed.
		value, _, _ = strings.Cut(value, "=")
	}
	return credential.MatchString(value)
}

// hideTokens returns message without the arguments and WEIR_* values that may be secrets.
func hideTokens(message string, args []string) string {
	for _, name := range []string{"WEIR_TOKEN", "WEIR_LOADER_TOKEN", apiKeyVariable, apiTokenVariable} {
		if token := strings.TrimSpace(os.Getenv(name)); len(token) >= shortestToken {
			message = strings.ReplaceAll(message, token, hidden)
		}
	}
	variables := slices.DeleteFunc(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, "WEIR_") })
	for _, word := range slices.Concat(args, variables) {
		_, value, _ := strings.Cut(word, "=")
		for _, typed := range []string{word, strings.TrimSpace(value)} {
			if looksRandom(typed) {
				message = strings.ReplaceAll(message, typed, hidden)
			}
			// Cobra's own commands quote an argument before Weir can refuse it.
			if credential.MatchString(typed) {
				message = strings.ReplaceAll(message, strconv.Quote(typed), hidden)
			}
		}
	}
	return message
}

// looksRandom reports whether text has a long run of mixed letters and digits, and is no path or address.
func looksRandom(text string) bool {
	return !strings.Contains(text, "/") && slices.ContainsFunc(longRun.FindAllString(text, -1), func(run string) bool {
		return !strings.HasPrefix(run, "0x") && strings.ContainsFunc(run, unicode.IsDigit) && strings.ContainsFunc(run, unicode.IsLetter)
	})
}
