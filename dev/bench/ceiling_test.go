package bench

import (
	"bytes"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
)

// ceilingBatch is the bytes of one commit, which is about a million rows.
const ceilingBatch = 256 << 20

// encodedRows is one table's part of one commit.
type encodedRows struct {
	table schema.Table
	rows  int
	data  []byte
}

func (a *arena) encodeAll(format codec.Format) (commits [][]encodedRows) {
	plan, err := codec.Compile(a.schema, format)
	require.NoError(a.t, err)
	batch := plan.NewBatch()
	for number, payload := range a.payloads {
		hash, at := scripted.Clock(uint64(number), 0)
		require.NoError(a.t, batch.Encode(codec.Block{Number: uint64(number), Hash: hash, Time: at}, payload))
		if batch.Size() < ceilingBatch && number < len(a.payloads)-1 {
			continue
		}
		var commit []encodedRows
		require.NoError(a.t, batch.Chunks(func(table, rows int, data []byte) error {
			commit = append(commit, encodedRows{a.schema.Layout.Tables[table], rows, slices.Clone(data)})
			return nil
		}))
		commits = append(commits, commit)
		batch.Reset()
	}
	return commits
}

// ceiling sends rows that are already encoded and in memory, over one connection.
func (a *arena) ceiling() contender {
	name, format, send := "ceiling: raw COPY", codec.Postgres, a.rawCopy
	if a.isClickHouse() {
		name, format, send = "ceiling: raw native insert", codec.ClickHouse, a.rawInsert
	}
	commits := a.encodeAll(format)
	return contender{name: name, load: func(dsn string, start func()) clientCPU {
		before := ownCPU()
		start()
		send(dsn, commits)
		return clientCPU{client: ownCPU() - before}
	}}
}

func (a *arena) rawCopy(dsn string, commits [][]encodedRows) {
	const header, trailer = "PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00", "\xff\xff"
	ctx := a.t.Context()
	conn, err := pgx.Connect(ctx, dsn)
	require.NoError(a.t, err)
	defer conn.Close(ctx)
	for _, commit := range commits {
		require.NoError(a.t, pgx.BeginFunc(ctx, conn, func(pgx.Tx) error {
			for _, part := range commit {
				data := io.MultiReader(strings.NewReader(header), bytes.NewReader(part.data), strings.NewReader(trailer))
				if _, err := conn.PgConn().CopyFrom(ctx, data, "COPY "+part.table.Name+" FROM STDIN (FORMAT binary)"); err != nil {
					return err
				}
			}
			return nil
		}))
	}
}

func (a *arena) rawInsert(dsn string, commits [][]encodedRows) {
	u, err := url.Parse(dsn)
	require.NoError(a.t, err)
	client, err := ch.Dial(a.t.Context(), ch.Options{Address: u.Host, Database: u.Path[1:], Settings: []ch.Setting{{Key: "async_insert", Value: "0"}}})
	require.NoError(a.t, err)
	defer client.Close()
	for _, part := range slices.Concat(commits...) {
		data, err := codec.SplitColumns(part.data)
		require.NoError(a.t, err)
		var input proto.Input
		for i, column := range part.table.ClickHouseColumns() {
			input = append(input, proto.InputColumn{Name: column.Name, Data: nativeColumn{column.Type, part.rows, data[i]}})
		}
		require.NoError(a.t, client.Do(a.t.Context(), ch.Query{Body: input.Into(part.table.Name), Input: input}))
	}
}

type nativeColumn struct {
	kind string
	rows int
	data []byte
}

func (c nativeColumn) Type() proto.ColumnType       { return proto.ColumnType(c.kind) }
func (c nativeColumn) Rows() int                    { return c.rows }
func (c nativeColumn) EncodeColumn(b *proto.Buffer) { b.PutRaw(c.data) }
func (c nativeColumn) WriteColumn(w *proto.Writer)  { w.ChainWrite(c.data) }
