package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir-data/weir/db"
)

const defaultConnectTimeout = 10 * time.Second

// parseConfig has pgx read a DSN, for every connection that Weir makes.
func parseConfig(dsn db.DSN) (*pgxpool.Config, error) {
	if dsn.Scheme != "" {
		dsn.Text = "postgres" + strings.TrimPrefix(dsn.Text, dsn.Scheme)
	}
	dsn.Scheme = ""
	config, err := pgxpool.ParseConfig(dsn.Text)
	if invalid, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		invalid.ConnString = ""
		message := strings.TrimPrefix(invalid.Error(), "cannot parse ``: ")
		return nil, db.InvalidDSN(strings.Replace(message, " (", ", ", 1))
	}
	if err != nil {
		return nil, db.InvalidDSN(err.Error())
	}
	conn := config.ConnConfig
	if address := conn.RuntimeParams["hostaddr"]; address != "" && path.IsAbs(conn.Host) && !path.IsAbs(address) {
		return parseConfig(dsn.WithHost(address)) // Or pgx would go to the local socket.
	}
	conn.DefaultQueryExecMode = pgx.QueryExecModeExec // PgBouncer keeps no prepared statement.
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, defaultConnectTimeout)
	conn.RuntimeParams["client_encoding"] = "UTF8"
	return config, takeLibpqOptions(&conn.Config)
}

var tlsVersions = map[string]uint16{"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}

// takeLibpqOptions deals with the options that psql knows and pgx does not, which pgx would send to the server.
func takeLibpqOptions(c *pgconn.Config) error {
	take := func(name string) string {
		defer delete(c.RuntimeParams, name)
		return c.RuntimeParams[name]
	}
	for _, tuning := range []string{
		"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout",
		"sslcompression", "gsslib", "gssdelegation", "load_balance_hosts",
	} {
		take(tuning)
	}
	for _, protection := range []string{"gssencmode", "requirepeer", "requiressl", "sslcrl", "sslcrldir"} {
		if !slices.Contains([]string{"", "0", "disable", "prefer"}, take(protection)) {
			return fmt.Errorf("the DSN asks for %s, which Weir cannot provide: leave it out, and use sslmode=verify-full", protection)
		}
	}
	c.RuntimeParams["application_name"] = cmp.Or(take("application_name"), take("fallback_application_name"), "weir")

	lowest, knownLowest := tlsVersions[strings.ToLower(take("ssl_min_protocol_version"))]
	highest, knownHighest := tlsVersions[strings.ToLower(take("ssl_max_protocol_version"))]
	if !knownLowest || !knownHighest {
		return db.InvalidDSN("ssl_min_protocol_version and ssl_max_protocol_version each name a version of TLS")
	}
	first := &pgconn.FallbackConfig{Host: c.Host, TLSConfig: c.TLSConfig}
	var hosts []string
	for _, target := range append([]*pgconn.FallbackConfig{first}, c.Fallbacks...) {
		hosts = append(hosts, target.Host)
		if target.TLSConfig != nil {
			target.TLSConfig.MinVersion, target.TLSConfig.MaxVersion = lowest, highest
		}
	}
	if addresses := take("hostaddr"); addresses != "" {
		return useAddresses(c, slices.Compact(hosts), strings.Split(addresses, ","))
	}
	return nil
}

// useAddresses has each host stand for its address. The name is still the one that a certificate must have.
func useAddresses(c *pgconn.Config, hosts, addresses []string) error {
	if len(hosts) != len(addresses) {
		return errors.New("the DSN's hostaddr needs one host for each of its addresses")
	}
	lookUp := c.LookupFunc
	c.LookupFunc = func(ctx context.Context, host string) ([]string, error) {
		return lookUp(ctx, cmp.Or(addresses[slices.Index(hosts, host)], host))
	}
	return nil
}

var plainName = regexp.MustCompile(`^[\w-]+$`)

// loginFailure says why a first connection failed. The server's own words quote the user and the options.
func loginFailure(dsn db.DSN, config *pgx.ConnConfig, err error) error {
	var why string
	refused, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case !answered:
		if failed, ok := errors.AsType[*pgconn.ConnectError](err); ok {
			err = failed.Unwrap()
		}
		return fmt.Errorf("cannot connect to PostgreSQL: %s; check the DSN", db.Unreachable(err))
	case refused.Code == "28P01":
		why = "password authentication failed"
	case refused.Code == "28000":
		why = "the server has no such user, or does not let it in from here or with this sslmode"
	// A server looks for the database only after it has let the user in.
	case refused.Code == "3D000" && plainName.MatchString(config.Database):
		why = fmt.Sprintf("database %q does not exist", config.Database)
	case refused.Code == "3D000":
		why = "the database does not exist"
	case refused.Code == "42501":
		why = "the user may not connect to the database, or may not set one of the options"
	case refused.Code == "53300":
		why = "the server has too many connections"
	case refused.Code == "57P03":
		why = "the server is starting up or shutting down"
	case refused.Code == "42704", refused.Code == "22023", refused.Code == "42601",
		strings.HasPrefix(refused.Message, "unsupported startup parameter"):
		why = dsn.RefusedOption(refused.Message)
	default:
		why = "the server, or a pooler in front of it, refused the user, the password or the database, and its log says why"
	}
	return fmt.Errorf("cannot connect to PostgreSQL: %s (SQLSTATE %s); check the DSN", why, refused.Code)
}
