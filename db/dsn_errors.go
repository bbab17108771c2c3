package db

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
)

// Drivers and servers quote the part of a DSN that they stumble on, which may be a mislaid
// password. The functions here say what went wrong without it.

// gist matches a driver's message up to its first value, which follows a colon or a quote.
var gist = regexp.MustCompile(`^[\w /=,-]*`)

// InvalidDSN is the error for a DSN that its driver cannot parse, given the driver's message.
func InvalidDSN(message string) error {
	why := strings.Replace(strings.TrimSpace(gist.FindString(message)), "strconv", "a number is malformed", 1)
	return fmt.Errorf("the DSN is invalid: %s (docs/databases.md)", why)
}

// RefusedOption says that a server's message is about an option, and which if that is safe to show.
func (d DSN) RefusedOption(message string) string {
	words := strings.FieldsFunc(message, func(r rune) bool { return strings.ContainsRune(` '":`, r) })
	for _, name := range d.options {
		if slices.Contains(words, name) {
			return "the server does not take the option " + name + " as it is given"
		}
	}
	return "the server does not take one of the options"
}

// Unreachable says why no server answered. It names only an address that a host has resolved to.
func Unreachable(err error) string {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the host's name could not be looked up"
	}
	failed, ok := errors.AsType[*net.OpError](err)
	switch {
	case !ok:
		first, _, _ := strings.Cut(err.Error(), "\n")
		return first
	case failed.Addr == nil:
		return failed.Op + " failed, or the host or the port is invalid"
	}
	return fmt.Sprintf("%s: %v", failed.Addr, failed.Err)
}
