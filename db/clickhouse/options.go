package clickhouse

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	driver "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/weir-data/weir/db"
)

const defaultConnectTimeout = 10 * time.Second

func schemaInDSN(dsn db.DSN) (string, error) {
	options, err := parseOptions(dsn)
	if err != nil {
		return "", err
	}
	return schemaOf(dsn, options), nil
}

func schemaOf(dsn db.DSN, o *driver.Options) string {
	return cmp.Or(dsn.Schema, o.Auth.Database, ch.DefaultDatabase)
}

var noHost = regexp.MustCompile(`^(\w+://(?:[^/?]*@)?)([/?]|$)`)

// parseOptions has clickhouse-go read a DSN, and fills in the usual port.
func parseOptions(dsn db.DSN) (*driver.Options, error) {
	options, err := driver.ParseDSN(noHost.ReplaceAllString(dsn.Text, "${1}localhost$2"))
	if _, ofURL := errors.AsType[*url.Error](err); ofURL {
		return nil, db.InvalidDSN("the host or the port is malformed")
	}
	if err != nil {
		return nil, db.InvalidDSN(strings.TrimPrefix(err.Error(), "clickhouse [dsn parse]:"))
	}
	port := ch.DefaultPort
	if options.TLS != nil {
		port = 9440
	}
	for i, host := range options.Addr {
		if address := (url.URL{Host: host}); address.Port() == "" {
			options.Addr[i] = net.JoinHostPort(address.Hostname(), strconv.Itoa(port))
		}
	}
	return options, nil
}

// loginFailure says why a first query failed. The server's own words quote the user and the options.
func loginFailure(dsn db.DSN, err error) error {
	refused, answered := ch.AsException(err)
	var why string
	switch {
	case !answered:
		return fmt.Errorf("cannot connect to ClickHouse: %s; check the DSN, whose port must be "+
			"the native protocol's (9000, or 9440 with secure=true)", db.Unreachable(err))
	case refused.IsCode(loginErrors...):
		why = "the server has no such user, or the password is wrong"
	case refused.IsCode(proto.ErrReadonly):
		why = "the user is read-only, and may change no setting: use one with readonly=0, or for reading readonly=2"
	case refused.IsCode(settingConstraintViolation):
		why = "the user's profile forbids a setting in the DSN, or one that Weir needs (docs/clickhouse.md)"
	case refused.IsCode(passingErrors...):
		why = "the server cannot take a query now"
	default:
		why = dsn.RefusedOption(refused.Message)
	}
	return fmt.Errorf("cannot connect to ClickHouse: %s: %s; check the DSN", refused.Code.Error(), why)
}

var compressions = map[driver.CompressionMethod]ch.Compression{
	driver.CompressionLZ4:   ch.CompressionLZ4,
	driver.CompressionLZ4HC: ch.CompressionLZ4HC,
	driver.CompressionZSTD:  ch.CompressionZSTD,
}

// requiredSettings come after the DSN's and the user's profile's, and so win.
var requiredSettings = []ch.Setting{
	// A statement that has returned has had its effect, and a read sees it.
	{Key: "async_insert", Value: "0"},
	{Key: "lightweight_deletes_sync", Value: "2"},
	{Key: "use_query_cache", Value: "0"},
	// The lease column is MATERIALIZED, which keeps it out of SELECT *.
	{Key: "insert_allow_materialized_columns", Value: "1"},
	// A segment of sparse rows may span any number of months.
	{Key: "max_partitions_per_insert_block", Value: "0"},
	{Key: "max_query_size", Value: strconv.Itoa(16 << 20)},
}

func dialOptions(o *driver.Options) ch.Options {
	timeout := cmp.Or(o.DialTimeout, defaultConnectTimeout)
	dial := ch.Options{
		Database: "system", // It always exists. Every statement names its own.
		User:     o.Auth.Username, Password: o.Auth.Password,
		TLS: o.TLS, ClientName: "weir",
		DialTimeout: timeout, HandshakeTimeout: timeout,
		ReadTimeout: ch.NoTimeout, // Package watch decides when an answer is overdue.
	}
	if o.Compression != nil {
		dial.Compression = compressions[o.Compression.Method]
	}
	for name, value := range o.Settings {
		dial.Settings = append(dial.Settings, ch.Setting{Key: name, Value: fmt.Sprint(value), Important: true})
	}
	dial.Settings = append(dial.Settings, requiredSettings...)
	return dial
}
