package sqltest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the property test")
	seeds     = flag.Uint64("seeds", 8, "how many seeds the property test tries")
)

// The seed also chooses the schema, the role, and what stands between Weir and the server.
func TestRandomChangesGiveTheTablesOfOneStatementEach(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, isOwner := rand.New(rand.NewPCG(seed, 0)), seed%4 == 2
			// With many features nearly every change waits for a trigger's, and with few they form sets.
			chosen := slices.Clone(features[:1+seed%2])
			for _, f := range features[len(chosen):] {
				if (seed%8 < 3 && seed%8 > 0 || random.IntN(5) == 0) && (!isOwner || !f.cascades) {
					chosen = append(chosen, f)
				}
			}
			m := newModule(random, chosen)
			ref := newReference(t, m.script)
			blocks := func(n int) (all [][]change) {
				for range n {
					all = append(all, ref.block(1+random.IntN(150), m.next))
				}
				return all
			}

			r := newRig(t, m.script, blocks(20)...)
			switch seed % 4 {
			case 1:
				r.sql(`CREATE PUBLICATION everything FOR ALL TABLES`)
				r.dsn = testdb.PgBouncer(t, r.admin)
			case 2:
				r.asOwner()
			}
			r.run("setup")
			reader := connect(t, r.admin)
			p := r.start("--db-write-max-size", pick(random, []string{"20KB", "512MiB", "512MiB"}), "--write-mode", pick(random, []string{"auto", "auto", "batch-insert"}))
			check := func() {
				require.Empty(t, cmp.Diff(dump(t, ref.conn), r.dumpAtHead(p, reader)), "-want +got, at block %d of:\n%s", r.chain.Head(), m.script)
			}
			check()
			// A false alarm is right only for a sum that is close to overflowing.
			if !slices.ContainsFunc(m.targets, func(t target) bool { return t.table == "hot" }) {
				require.NotContains(t, p.Stderr(), "one by one")
			}
			r.push(blocks(finalityLag)...)

			for range 24 {
				depth := 1 + random.Uint64N(max(r.chain.Head()-r.chain.Final(), 1))
				switch event := random.IntN(8); {
				case event < 3 && r.chain.Head()-depth >= r.chain.Final():
					ref.undo(int(depth))
					r.reorg(depth, blocks(random.IntN(int(depth)+2))...)
				case event == 3:
					r.push(blocks(2)...)
					time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond) // So that it strikes at any point of the work.
					p.Kill()
					r.push(blocks(random.IntN(finalityLag))...)
					p = p.Again()
				default:
					r.push(blocks(1)...)
				}
				if random.IntN(2) == 0 {
					check()
				}
			}
			check()
			// Some blocks are not final, and the tables have been through every kind of change.
			require.Contains(t, r.run("verify", "-e", r.chain.Endpoint()), "with a replay of the source: 0 findings")
			r.finalize()
			check()
			require.Equal(t, "0", r.value(`SELECT (SELECT count(*) FROM _weir_undo_) + (SELECT count(*) FROM _weir_undo_tables_)`), "finality prunes the journal")
		})
	}
}

// dumpAtHead reads the ledger and the tables in one snapshot, so it also shows that readers see whole blocks and whole undos.
func (r *rig) dumpAtHead(p *harness.Process, reader *pgx.Conn) (tables map[string][]string) {
	head, _ := scripted.Clock(r.chain.Head(), r.chain.Canonical(r.chain.Head()).Fork)
	p.Until("it is at the head", func() bool {
		require.NoError(r.t, pgx.BeginTxFunc(r.t.Context(), reader, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
			found, err := tx.Exec(r.t.Context(), `SELECT FROM _weir_ranges_ WHERE last_hash = $1`, head)
			if found.RowsAffected() > 0 {
				tables = dump(r.t, reader)
			}
			return err
		}))
		return tables != nil
	})
	return tables
}
