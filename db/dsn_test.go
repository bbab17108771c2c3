package db

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// reading is what a driver makes of a DSN.
type reading struct{ user, password, host, database, option, schema string }

func read(t *testing.T, text string) reading {
	t.Helper()
	dsn, err := ParseDSN(text)
	require.NoError(t, err, text)
	if strings.HasPrefix(dsn.Text, "clickhouse:") {
		o, err := clickhouse.ParseDSN(dsn.Text)
		require.NoError(t, err, dsn.Text)
		return reading{o.Auth.Username, o.Auth.Password, o.Addr[0], o.Auth.Database, "", dsn.Schema}
	}
	c, err := pgconn.ParseConfig(strings.Replace(dsn.Text, "psql:", "postgres:", 1)) // As its driver does.
	require.NoError(t, err, dsn.Text)
	require.NotContains(t, c.RuntimeParams, "schemaName")
	return reading{c.User, c.Password, c.Host, c.Database, c.RuntimeParams["options"], dsn.Schema}
}

func TestParseDSN(t *testing.T) {
	t.Setenv("WHOLE", "postgres://weir:p%41@db/chain\n")
	t.Setenv("LOGIN", "weir:a/b")
	t.Setenv("ADDRESS", "db:9000")
	t.Setenv("MORE", "dbname=chain user=weir")
	for text, want := range map[string]reading{
		"\ufeff psql://weir:pw$x@db:5432/chain?schemaName=Base&options=-c%20work_mem%3D1GB\r\n": {"weir", "pw$x", "db", "chain", "-c work_mem=1GB", "Base"},

		"POSTGRESQL://weir:a^b|c#d?e@db/chain":                  {"weir", "a^b|c#d?e", "db", "chain", "", ""},
		"clickhouse://weir:a^b|c#d?e@db:9000/chain":             {"weir", "a^b|c#d?e", "db:9000", "chain", "", ""},
		"postgres://me@server:p@ss@db/my@chain":                 {"me@server", "p@ss", "db", "my@chain", "", ""},
		"postgres://a%3Bb@db/chain?password=a+b=":               {"a;b", "a+b=", "db", "chain", "", ""},
		"postgres://weir:x@db/chain?options=-c work_mem=1GB":    {"weir", "x", "db", "chain", "-c work_mem=1GB", ""},
		`host = db user=weir password='a \'b' dbname=chain`:     {"weir", "a 'b", "db", "chain", "", ""},
		`schemaName='My \'s' host=db user=weir password=a=b\ c`: {"weir", "a=b c", "db", "", "", "My 's"},
		"${WHOLE}":                               {"weir", "pA", "db", "chain", "", ""},
		"${WHOLE}?schemaName=base":               {"weir", "pA", "db", "chain", "", "base"},
		"clickhouse://${LOGIN}@${ADDRESS}/chain": {"weir", "a/b", "db:9000", "chain", "", ""},
		"host=db password=x ${MORE}":             {"weir", "x", "db", "chain", "", ""},
	} {
		require.Equal(t, want, read(t, text), text)
	}

	_, err := ParseDSN("postgres://weir:${NOT_SET}@db/chain")
	require.ErrorContains(t, err, "${NOT_SET}, which is not set")
}

func TestAVariableMayHoldAnyCharacter(t *testing.T) {
	pieces := append(strings.Split("aZ9 \t\n\v\\'\"/?#@:&=+%;,^|[]{}$é\xff", ""), "%41", "${PW}", "password=", "://")
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() (text string) {
		for range random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	t.Setenv("PGPASSFILE", "/dev/null")
	for range 500 {
		password, database := draw(), "d"+strings.NewReplacer("password=", "", "://", "").Replace(draw())
		t.Setenv("PW", password)
		t.Setenv("DB", database)
		for _, text := range []string{
			"postgres://weir:${PW}@db/${DB}",
			"postgres://weir@db?password=${PW}&dbname=${DB}",
			"clickhouse://weir:${PW}@db/${DB}",
			"clickhouse://db/?username=weir&password=${PW}&database=${DB}",
			"host=db password=${PW} user=weir dbname=${DB}",
			"host=db dbname='${DB}' password='${PW}' user=weir",
			"host=db dbname=${DB} user=weir password=${PW}",
		} {
			require.Equal(t, reading{user: "weir", password: password, host: "db", database: database}, read(t, text), text)
		}
	}
}

// These never get as far as a name server or a database, whose logs would keep the password.
func TestAMislaidPasswordIsRefusedAndNotQuoted(t *testing.T) {
	for want, texts := range map[error][]string{
		errMalformed: {
			"weir:hunter2@db/chain",
			"postgres:/weir:hunter2@db/chain?sslmode=disable",
			"jdbc:postgresql://db/chain?user=weir&password=hunter2",
			"postgres://weir:hunter2/x@db/chain",
			"postgres://weir:12/hunter2@db",
			"postgres://weir:x@hunter2/y@db/chain",
			"postgres://weir:hunter2%zz@db/chain",
			"postgres://db/chain?password=hunter2%zz",
			"clickhouse://db/chain?password:hunter2",
			"host=db password=my hunter2",
			"host=db password='hunter2",
		},
		errOddUser: {
			"postgres://weir;hunter2@db/chain",
			"clickhouse://weir hunter2@db/chain",
			"postgres://weir@hunter2@db/chain",
			"postgres://weir;hunter2:x@db/chain",
		},
		errStrayPassword: {
			"postgres://db/chain&password=hunter2",
			"clickhouse://db/chain;password=hunter2",
			"postgres://db/chain?user=weir?password=hunter2",
			"Host=db;Username=weir;Password=hunter2",
			"host=db user= password=hunter2",
			"dbname=postgres://weir:hunter2@db/chain",
		},
	} {
		for _, text := range texts {
			_, err := ParseDSN(text)
			require.Equal(t, want, err, text)
		}
	}
}
