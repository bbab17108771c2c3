package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/dev/workload"
	"github.com/weir-data/weir/internal/prototest"
)

// startOrders starts an endpoint whose tables have keys of every kind.
func startOrders(t *testing.T, head uint64) *endpoint {
	server := scripted.Start(t, scripted.Options{Head: head, FinalityLag: 5, Payload: workload.Nested.Blocks(10)})
	return &endpoint{server, t, scripted.WritePackage(t, workload.Nested.Output(), 0)}
}

var (
	orderKeys        = []string{"_blocks_.block_pk", "fills.fills_pk", "orders.orders_pk", "orders.orders_transaction_unique"}
	orderForeignKeys = []string{"fees.fk_block", "fees.fk_fills", "fills.fk_block", "fills.fk_orders", "orders.fk_block"}
	orderConstraints = slices.Sorted(slices.Values(slices.Concat(orderKeys, orderForeignKeys)))
	blockIndexes     = []string{"_blocks__block_idx", "fees_block_idx", "fills_block_idx", "orders_block_idx"}
)

func column(t *testing.T, dsn, query string) []string {
	values := []string{}
	for _, row := range harness.Query(t, dsn, query) {
		values = append(values, row[0])
	}
	slices.Sort(values)
	return values
}

// constraintsIn asks PostgreSQL itself, and marks a constraint that is not validated.
func constraintsIn(t *testing.T, dsn string) []string {
	return column(t, dsn, `SELECT relname || '.' || conname || CASE WHEN convalidated THEN '' ELSE ' not valid' END
		FROM pg_constraint JOIN pg_class t ON t.oid = conrelid
		WHERE connamespace = 'public'::regnamespace AND contype IN ('p', 'u', 'f') AND NOT starts_with(relname, '_weir_')`)
}

func indexesIn(t *testing.T, dsn, condition string) []string {
	return column(t, dsn, `SELECT relname FROM pg_index JOIN pg_class x ON x.oid = indexrelid
		WHERE relnamespace = 'public'::regnamespace AND NOT starts_with(relname, '_weir_') AND `+condition)
}

// requireAsOneRun compares a dataset with a single run's over the chain as it is.
func (c *endpoint) requireAsOneRun(dsn string) {
	c.t.Helper()
	fresh := emptyLike(c.t, dsn)
	run := harness.Start(c.t, "sink", c.pkg, "-e", c.Endpoint(), "--dsn", fresh, "--apply-constraints", "manual")
	c.awaitHead(run, fresh)
	harness.RequireSame(c.t, harness.Dump(c.t, fresh, ""), harness.Dump(c.t, dsn, ""))
}

func (c *endpoint) awaitHead(p *harness.Process, dsn string) {
	c.t.Helper()
	head := c.Canonical(c.Head())
	hash, _ := scripted.Clock(head.Number, head.Fork)
	p.Until("the head is loaded", func() bool {
		rows, _ := harness.TryQuery(c.t.Context(), dsn, "SELECT 1 FROM _blocks_ WHERE hash = '"+hash+"'")
		// ClickHouse shows one table's rows before the next one's, and the ledger's last.
		return len(rows) > 0 && harness.DatasetIn(c.t, dsn).Ranges.Hull().Stop > head.Number
	})
}

func TestABoundedRunLeavesTheTablesBareAndSaysSo(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startOrders(t, 50)
	run := harness.Start(t, "sink", chain.pkg, "-e", chain.Endpoint(), "--dsn", dsn, "-t", "40")
	run.Succeeds()
	lines := strings.Split(strings.TrimSpace(run.Stderr()), "\n")
	require.Regexp(t, "orders.orders_pk.*fees.fk_fills.*`weir constraints apply --schema public`", lines[len(lines)-1])
	require.Empty(t, constraintsIn(t, dsn))
	require.Equal(t, blockIndexes, indexesIn(t, dsn, "true"))
	require.Equal(t, "160", harness.Value(t, dsn, `SELECT reltuples FROM pg_class WHERE relname = 'fees'`), "the tables are analyzed")

	require.Contains(t, harness.Run(t, "constraints", "apply", "--dsn", dsn), "11 done, 0 failed")
	require.Equal(t, orderConstraints, constraintsIn(t, dsn))
	require.Contains(t, harness.Run(t, "constraints", "apply", "--dsn", dsn), "0 done")
	require.Contains(t, harness.Run(t, "constraints", "status", "--dsn", dsn), "every constraint that the policy asks for is there")

	more := harness.Start(t, "sink", chain.pkg, "-e", chain.Endpoint(), "--dsn", dsn, "-t", "45")
	more.Succeeds()
	require.Contains(t, more.Stderr(), "`weir constraints drop --schema public`")

	require.Contains(t, harness.Fail(t, "constraints", "drop", "--dsn", dsn), "--yes")
	require.Equal(t, orderConstraints, constraintsIn(t, dsn))
	harness.Run(t, "constraints", "drop", "--dsn", dsn, "--yes")
	require.Empty(t, constraintsIn(t, dsn))
	require.Equal(t, blockIndexes, indexesIn(t, dsn, "true"))
}

func TestThePolicyDecidesWhatIsBuilt(t *testing.T) {
	t.Parallel()
	pkg := scripted.WritePackage(t, workload.Nested.Output(), 0)
	for flags, want := range map[string][]string{
		"":                       orderConstraints,
		"--disable-foreign-keys": orderKeys,
		"--disable-unique-constraints=ALL --disable-foreign-keys": orderKeys[:3],
		// A foreign key goes with the key that it refers to.
		"--disable-primary-keys=Orders,_blocks_": {"fees.fk_fills", "fills.fills_pk", "orders.orders_transaction_unique"},
	} {
		atSetup, printed, later := testdb.Postgres(t), testdb.Postgres(t), testdb.Postgres(t)
		setup := append([]string{"setup", pkg}, strings.Fields(flags)...)
		harness.Run(t, append(setup, "--dsn", atSetup, "--apply-constraints", "always")...)
		harness.Query(t, printed, harness.Run(t, append(setup, "--print", "--apply-constraints", "always")...))
		harness.Run(t, append(setup, "--dsn", later, "--apply-constraints", "manual")...)
		require.Empty(t, constraintsIn(t, later))
		harness.Run(t, "constraints", "apply", "--dsn", later) // The dataset remembers the switches.
		for _, dsn := range []string{atSetup, printed, later} {
			require.Equal(t, want, constraintsIn(t, dsn), flags)
		}
	}

	dsn := testdb.Postgres(t)
	require.Contains(t, harness.Fail(t, "setup", pkg, "--dsn", dsn, "--disable-primary-keys", "ordres"), `no table "ordres"`)
	require.Contains(t, harness.Fail(t, "setup", pkg, "--dsn", dsn, "--apply-constraints", "never"), "auto, manual or always")
	harness.Run(t, "setup", pkg, "--dsn", dsn, "--disable-block-number-index")
	require.Empty(t, indexesIn(t, dsn, "true"))
	harness.Run(t, "setup", pkg, "--dsn", dsn, "--disable-block-number-index=false")
	require.Equal(t, blockIndexes, indexesIn(t, dsn, "indisvalid"))
	harness.Run(t, "setup", pkg, "--dsn", dsn, "--apply-constraints", "always")
	require.Equal(t, orderConstraints, constraintsIn(t, dsn))
}

func TestAutoBuildsAtTheHeadAndRespectsADrop(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startOrders(t, 30)
	loader := harness.StartLoader(t, dsn)
	live := chain.extract(loader)
	loader.Logs("the pass has ended")
	require.Equal(t, orderConstraints, constraintsIn(t, dsn))
	chain.Reorg(4, 5)
	chain.awaitHead(live, dsn)
	chain.requireAsOneRun(dsn)

	harness.Run(t, "constraints", "drop", "--loader", loader.Addr, "--yes")
	loader.Restart() // A new loader looks at once, where the old one would wait.
	chain.Reorg(3, 4)
	chain.awaitHead(live, dsn)
	chain.requireAsOneRun(dsn)
	require.Empty(t, constraintsIn(t, dsn))

	live.Kill()
	loader.Restart()
	live.Again().Logs("11 constraints are absent")
	chain.Push(1)
	loader.Logs("the pass has ended")
	require.Equal(t, orderConstraints, constraintsIn(t, dsn))
}

func TestViolationsAreNamedAndTheRestIsBuilt(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startOrders(t, 30)
	loader := harness.StartLoader(t, dsn)
	live := chain.extract(loader, "--apply-constraints", "manual")
	chain.awaitHead(live, dsn)
	harness.Query(t, dsn, `UPDATE orders SET transaction = 'twice' WHERE _block_number_ = 3; UPDATE fees SET fill_id = 'orphan' WHERE _block_number_ = 4`)

	pass := harness.Start(t, "constraints", "apply", "--loader", loader.Addr, "--constraints-parallelism", "3")
	require.Contains(t, pass.Fails(), "all but orders.orders_transaction_unique, fees.fk_fills")
	for _, said := range []string{pass.Stdout(), harness.Run(t, "constraints", "status", "--dsn", dsn)} {
		require.Regexp(t, `orders\.orders_transaction_unique.*\(transaction\)=\(twice\)`, said)
		require.Regexp(t, `fees\.fk_fills.*\(fill_id\)=\(orphan\)`, said)
	}
	rest := slices.DeleteFunc(slices.Clone(orderConstraints), func(c string) bool { return c == "fees.fk_fills" || strings.HasSuffix(c, "_unique") })
	require.Equal(t, rest, constraintsIn(t, dsn))
	require.Empty(t, indexesIn(t, dsn, "NOT indisvalid"))
	chain.Push(1)
	chain.awaitHead(live, dsn)
}

func TestSomebodyElsesConstraintsAreLeftAlone(t *testing.T) {
	t.Parallel()
	dsn := testdb.Postgres(t)
	harness.Run(t, "setup", scripted.WritePackage(t, workload.Nested.Output(), 0), "--dsn", dsn)
	harness.Query(t, dsn, `ALTER TABLE orders ADD CONSTRAINT mine PRIMARY KEY (order_id); CREATE INDEX fees_fill_id_idx ON fees (recipient)`)
	require.Contains(t, harness.Fail(t, "constraints", "apply", "--dsn", dsn), `"fees_fill_id_idx" already exists`)
	require.Regexp(t, `provided +orders.orders_pk`, harness.Run(t, "constraints", "status", "--dsn", dsn))
	harness.Run(t, "constraints", "drop", "--dsn", dsn, "--yes")
	require.Equal(t, []string{"orders.mine"}, constraintsIn(t, dsn))
	require.Contains(t, indexesIn(t, dsn, "true"), "fees_fill_id_idx")
}

func TestConstraintsOfHostileNames(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("n", 60)
	output := prototest.Message(t, fmt.Sprintf(`
		message Out { repeated A a = 1; repeated B b = 2; repeated C c = 3; }
		message A {
			option (schema.table) = {name: "%[1]s"};
			string one = 1 [(schema.field).unique = true];
			string two = 2 [(schema.field).unique = true];
			string id = 3 [(schema.field) = {primary_key: true, name: "x\"); DROP TABLE b_pk; --"}];
		}
		message B {
			option (schema.table) = {name: "b"};
			string id = 1 [(schema.field).primary_key = true];
			string block = 2 [(schema.field).foreign_key = "%[1]s on one"];
		}
		message C { option (schema.table) = {name: "b_pk"}; string id = 1 [(schema.field).primary_key = true]; }`, long), "Out")
	dsn := testdb.Postgres(t)
	harness.Run(t, "setup", scripted.WritePackage(t, output, 0), "--dsn", dsn)
	harness.Run(t, "constraints", "apply", "--dsn", dsn)
	require.Len(t, constraintsIn(t, dsn), 4+2+4, "primary keys, unique constraints and foreign keys")
	harness.Run(t, "constraints", "drop", "--dsn", dsn, "--yes")
	require.Empty(t, constraintsIn(t, dsn))
}

func TestClickHouseHasNothingToBuild(t *testing.T) {
	t.Parallel()
	dsn := testdb.ClickHouse(t)
	require.Contains(t, harness.Fail(t, "setup", "pool-state", "--dsn", dsn, "--disable-foreign-keys"), "leave out")
	harness.Run(t, "setup", "pool-state", "--dsn", dsn)
	for _, call := range []string{"apply", "drop", "status"} {
		require.Contains(t, harness.Run(t, "constraints", call, "--dsn", dsn), "nothing to build")
	}
}
