package loader

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseDSN(t *testing.T) {
	t.Setenv("DB_PASSWORD", "hunter2")
	dsn, err := ParseDSN(" psql://weir:${DB_PASSWORD}$x@db:5432/chain?schemaName=Base&options=-c%20work_mem%3D1GB\r\n")
	require.NoError(t, err)
	require.Equal(t, "psql://weir:hunter2$x@db:5432/chain?options=-c%20work_mem%3D1GB", dsn.URL.String())
	require.Equal(t, "Base", dsn.Schema)

	_, err = ParseDSN("postgres://weir:${NOT_SET}@db/chain")
	require.ErrorContains(t, err, "${NOT_SET}, which is not set")
}

func TestAMalformedDSNIsNotQuoted(t *testing.T) {
	for _, text := range []string{
		"host=db password=hunter2",
		"weir:hunter2@db/chain",
		"postgres://weir:hunter2/x@db/chain",
		"postgres://weir:12/hunter2@db/chain",
		"postgres://weir:12?hunter2@db/chain",
		"postgres://weir:12#hunter2@db/chain",
		"postgres://weir:x@hunter2/y@db/chain",
		"postgres://weir:hunter2%zz@db/chain",
		"postgres://db/chain?password=hunter2%zz",
	} {
		_, err := ParseDSN(text)
		require.ErrorContains(t, err, "percent-encode", text)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
