package clickhousetest

import (
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/internal/prototest"
)

// rig runs the binary on a package, a chain and a database.
type rig struct {
	t        *testing.T
	pkg, dsn string
	chain    *scripted.Server
	// bonus changes the rows that the chain has for a block, as an endpoint that is not deterministic would.
	bonus atomic.Uint64
}

const finalityLag = 4

const paymentsProto = `
	message Out { repeated Payment payments = 1; }
	message Payment {
		option (schema.table) = {name: "payments"};
		string payer = 1;
		uint64 amount = 2;
		repeated string notes = 3;
		optional int32 rank = 4;
	}`

// paid is what a block's payments add up to. Every tenth block has none.
func paid(block scripted.Ref) uint64 {
	if block.Number%10 == 9 {
		return 0
	}
	return 3*block.Number + 1000*uint64(block.Fork) + 1
}

// newPayments has a dataset of Weir's own tables, and a chain whose blocks below 40 are final.
func newPayments(t *testing.T, dsn string) *rig {
	output := prototest.Message(t, paymentsProto, "Out")
	r := &rig{t: t, pkg: scripted.WritePackage(t, output, 0), dsn: dsn}
	r.chain = scripted.Start(t, scripted.Options{Head: 39 + finalityLag, FinalityLag: finalityLag, NoCompression: true, Payload: func(number uint64, fork int) []byte {
		total := paid(scripted.Ref{Number: number, Fork: fork})
		if total == 0 {
			return nil
		}
		return prototest.Wire(t, output, fmt.Sprintf(`payments {payer: "ann" amount: %d notes: ["a", "b"]} payments {payer: "bob" amount: %d rank: %[1]d}`,
			number, total-number+r.bonus.Load()))
	}})
	return r
}

const window = " SETTINGS non_replicated_deduplication_window = 100"

// addViews makes a cascade that ends in one sum.
func (r *rig) addViews(settings string) {
	r.sql(`CREATE TABLE by_block (block UInt64, amount UInt64) ENGINE = MergeTree ORDER BY block`+settings,
		`CREATE TABLE total (amount UInt64) ENGINE = SummingMergeTree ORDER BY ()`+settings,
		`CREATE MATERIALIZED VIEW to_total TO total AS SELECT sum(amount) AS amount FROM by_block`,
		`CREATE MATERIALIZED VIEW to_by_block TO by_block AS `+byBlock)
}

const byBlock = `SELECT _block_number_ AS block, sum(amount) AS amount FROM payments GROUP BY block`

// rebuildViews takes the manual's steps.
func (r *rig) rebuildViews() {
	r.sql(`TRUNCATE TABLE by_block`, `TRUNCATE TABLE total`, `INSERT INTO by_block `+byBlock)
}

// requirePaid compares the table and both views with the chain's blocks below stop.
func (r *rig) requirePaid(stop uint64) {
	r.t.Helper()
	var sum, rows uint64
	for number := range stop {
		if amount := paid(r.chain.Canonical(number)); amount > 0 {
			sum, rows = sum+amount, rows+2
		}
	}
	require.Equal(r.t, fmt.Sprint(rows, rows/2, sum, sum, sum), r.value(`SELECT (SELECT count() FROM payments), (SELECT count() FROM _blocks_),
		(SELECT sum(amount) FROM payments), (SELECT sum(amount) FROM by_block), (SELECT sum(amount) FROM total)`))
}

func (r *rig) sql(statements ...string) {
	r.t.Helper()
	for _, statement := range statements {
		harness.Query(r.t, r.dsn, statement)
	}
}

// value returns a query's rows, with spaces between values and a bar between rows.
func (r *rig) value(query string) string {
	r.t.Helper()
	var rows []string
	for _, row := range harness.Query(r.t, r.dsn, query) {
		rows = append(rows, strings.Join(row, " "))
	}
	return strings.Join(rows, " | ")
}

func (r *rig) setup(flags ...string) *harness.Process {
	return harness.Start(r.t, append([]string{"setup", r.pkg, "--dsn", r.dsn}, flags...)...)
}

// sink has a new spool each time.
func (r *rig) sink(flags ...string) *harness.Process {
	return harness.Start(r.t, append([]string{"sink", r.pkg, "-e", r.chain.Endpoint(), "--dsn", r.dsn}, flags...)...)
}

func (r *rig) status() string {
	return harness.Run(r.t, "status", "--dsn", r.dsn, "--schema", r.database())
}

func (r *rig) database() string { return r.value(`SELECT currentDatabase()`) }

// await waits until the dataset ends just below stop.
func (r *rig) await(p *harness.Process, stop uint64) {
	r.t.Helper()
	p.Until(fmt.Sprint("the dataset stops at ", stop), func() bool { return r.value(`SELECT max(stop) FROM _weir_ranges_`) == fmt.Sprint(stop) })
}

// interrupt has a run write all the rows of its blocks below stop, and then fail to record them.
func (r *rig) interrupt(stop uint64, flags ...string) *harness.Process {
	r.t.Helper()
	r.sql(fmt.Sprintf(`ALTER TABLE _weir_ledger_ ADD CONSTRAINT interruption CHECK slot = 0 OR JSONExtractUInt(record, 'next_block') != %d`, stop))
	p := r.sink(append(flags, "-t", fmt.Sprint(stop))...)
	require.Contains(r.t, p.Fails(), "interruption")
	r.sql(`ALTER TABLE _weir_ledger_ DROP CONSTRAINT interruption`)
	return p
}

// idAfter returns the id that an error has for a flag.
func idAfter(t *testing.T, flag, text string) string {
	t.Helper()
	match := regexp.MustCompile(flag + ` (\w+)`).FindStringSubmatch(text)
	require.NotNil(t, match, text)
	return match[1]
}
