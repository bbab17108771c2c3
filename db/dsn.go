package db

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// DSN is a database's address, as psql or `substreams sink` takes it.
//
// A mistyped DSN may have its password anywhere: as the user, the host or an option. So no message
// quotes any part of one until a server has accepted it (dsn_errors.go).
type DSN struct {
	// Scheme is in lower case. It is empty for a DSN of name=value settings.
	Scheme string
	// Text holds the password: it is for the database's driver to parse, and never for a message.
	Text string
	// Schema is the schemaName option, which drivers do not know.
	Schema string

	// options are the names of those that cannot be the tail of a password.
	options     []string
	hasPassword bool
}

// setting is one name=value of PostgreSQL's other form of DSN.
const (
	setting   = `([\w.]+)\s*=\s*('(?:\\.|[^'\\])*'|` + bareValue + `|$)`
	bareValue = `(?:\\.|[^\s'\\])(?:\\.|[^\s\\])*`
)

var (
	// In a URL, the last @ before the path ends the password.
	urlParts    = regexp.MustCompile(`(?s)^(\w+)://(?:([^@/]*(?:@[^@/?]*)*)@)?([^/?]*)([^?]*)(?:\?(.*))?$`)
	oneSetting  = regexp.MustCompile(`(?s)` + setting)
	allSettings = regexp.MustCompile(`(?s)^(?:` + setting + `(?:\s+|$))+$`)
	escapedChar = regexp.MustCompile(`(?s)\\(.)`)

	plainUser     = regexp.MustCompile(`^[\pL\pN_.~%+$-]*$`)
	strayPassword = regexp.MustCompile(`(?i)(pass(word|wd)?|pwd)\s*[=:]|://`)
	strayHost     = regexp.MustCompile(`@.*[/:]`)
)

var (
	errMalformed = errors.New("the DSN is not of the form postgres://user:password@host:5432/database, " +
		"clickhouse://user:password@host:9000/database or host=… user=… password=… dbname=…; " +
		"percent-encode any / or % in a URL's password, or give it as ${NAME}")
	errOddUser = errors.New("the DSN's user has a character that names seldom do: put a colon between the user and the password, " +
		"or percent-encode the character if it is part of the name")
	errStrayPassword = errors.New("the DSN seems to have its password inside another value: " +
		"put & between a URL's options, and a space between name=value settings")
)

// ParseDSN expands ${NAME} in text, and refuses what would send a password to the wrong place.
func ParseDSN(text string) (DSN, error) {
	text, err := expandVariables(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")))
	if err != nil {
		return DSN{}, err
	}
	if parts := urlParts.FindStringSubmatch(text); parts != nil {
		return parseURL(strings.ToLower(parts[1]), parts[2], parts[3], parts[4], parts[5])
	}
	return parseSettings(text)
}

// parseURL percent-encodes what people type as it is, and one of the drivers would not take.
func parseURL(scheme, login, host, path, query string) (DSN, error) {
	d := DSN{Scheme: scheme}
	user, _, hasPassword := strings.Cut(login, ":")
	if hasPassword {
		user = strings.ReplaceAll(user, "@", "") // Some hosts name their users user@server.
	}
	_, badEscape := url.PathUnescape(login + " " + path + " " + query)
	switch {
	// A / in the password makes a host of what comes before it, and a path of the rest.
	case badEscape != nil, strayHost.MatchString(path), login == "" && strings.Contains(path, "@"):
		return DSN{}, errMalformed
	case !plainUser.MatchString(user):
		return DSN{}, errOddUser
	case strayPassword.MatchString(host + path):
		return DSN{}, errStrayPassword
	}

	var options []string
	for option := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		name, value, hasValue := strings.Cut(option, "=")
		if !plainUser.MatchString(name) {
			return DSN{}, errMalformed
		}
		switch {
		case name == "schemaName":
			d.Schema, _ = url.QueryUnescape(value) // Its escapes are checked above.
		case hasValue:
			options = append(options, name+"="+percentEncode(value, "%+"))
		default:
			options = append(options, name)
		}
		if err := d.noteOption(name, value); err != nil {
			return DSN{}, err
		}
	}
	if login != "" {
		login = percentEncode(login, "%:") + "@"
	}
	d.Text = scheme + "://" + login + host + percentEncode(path, "%/")
	if len(options) > 0 {
		d.Text += "?" + strings.Join(options, "&")
	}
	return d, nil
}

func parseSettings(text string) (DSN, error) {
	if !allSettings.MatchString(text) {
		return DSN{}, errMalformed
	}
	var d DSN
	var settings []string
	for _, found := range oneSetting.FindAllStringSubmatch(text, -1) {
		name, value := found[1], found[2]
		switch {
		case name != "schemaName":
			settings = append(settings, found[0])
		case strings.HasPrefix(value, "'"):
			d.Schema = escapedChar.ReplaceAllString(value[1:len(value)-1], "$1")
		default:
			d.Schema = escapedChar.ReplaceAllString(value, "$1")
		}
		if err := d.noteOption(name, value); err != nil {
			return DSN{}, err
		}
	}
	d.Text = strings.Join(settings, " ")
	return d, nil
}

func (d *DSN) noteOption(name, value string) error {
	switch {
	case name == "password" || name == "sslpassword":
		d.hasPassword = true
	case strayPassword.MatchString(value):
		return errStrayPassword
	case value != "" && !d.hasPassword:
		d.options = append(d.options, name)
	}
	return nil
}

// WithHost returns a PostgreSQL DSN with another host.
func (d DSN) WithHost(host string) DSN {
	switch {
	case !urlParts.MatchString(d.Text):
		d.Text += " host=" + settingSpecial.ReplaceAllString(host, `\$0`)
	case strings.Contains(d.Text, "?"):
		d.Text += "&host=" + percentEncode(host, "")
	default:
		d.Text += "?host=" + percentEncode(host, "")
	}
	return d
}

// percentEncode leaves alone what no URL gives a meaning, and the characters in keep.
func percentEncode(text, keep string) string {
	var encoded strings.Builder
	for _, b := range []byte(text) {
		if char := string([]byte{b}); strings.Contains(keep, char) || url.QueryEscape(char) == char {
			encoded.WriteByte(b)
		} else {
			fmt.Fprintf(&encoded, "%%%02X", b)
		}
	}
	return encoded.String()
}
