package loader

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
)

// DSN is a database's address, as `substreams sink` writes it.
type DSN struct {
	// URL holds the password: it is for a driver, and never for a message.
	URL *url.URL
	// Schema is the schemaName option, which drivers do not know.
	Schema string
}

var dsnVariable = regexp.MustCompile(`\$\{\w+\}`)

// ParseDSN expands ${VAR} in text and parses it. Its errors never quote text.
func ParseDSN(text string) (DSN, error) {
	var unset error
	text = dsnVariable.ReplaceAllStringFunc(strings.TrimSpace(text), func(variable string) string {
		value, ok := os.LookupEnv(variable[2 : len(variable)-1])
		if !ok {
			unset = fmt.Errorf("the DSN uses %s, which is not set", variable)
		}
		return value
	})
	if unset != nil {
		return DSN{}, unset
	}

	malformed := errors.New("the DSN is not of the form postgres://user:password@host:5432/database or " +
		"clickhouse://user:password@host:9000/database; percent-encode any / ? # % or space in the password")
	u, err := url.Parse(text)
	if err != nil || u.Scheme == "" || u.Opaque != "" {
		return DSN{}, malformed
	}
	options, err := url.ParseQuery(u.RawQuery)
	// An @ past the host means that part of a password was read as host or
	// database, where a connection error would print it.
	if err != nil || strings.Contains(u.EscapedPath()+u.Fragment, "@") {
		return DSN{}, malformed
	}
	for name := range options {
		if strings.Contains(name, "@") {
			return DSN{}, malformed
		}
	}
	schema := options.Get("schemaName")
	options.Del("schemaName")
	u.RawQuery = strings.ReplaceAll(options.Encode(), "+", "%20")
	return DSN{URL: u, Schema: schema}, nil
}
