package dbchanges

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/weir-data/weir/dev/scripted"
)

// Schema has the tables of a Generator's changes.
//
//go:embed schema.sql
var Schema string

var memos = []string{`C:\new\\"it's"`, "\U0001F984 tab\there\nnext", `\N`, "'); DROP TABLE x; --", ""}

// Generator makes changes that follow from its seed and a block's name alone, and are valid on any fork.
type Generator struct {
	Seed uint64
	// Rows is how many changes of each kind a block has, and Keys how many balances there are.
	Rows, Keys int
}

func (g Generator) random(name string) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, g.Seed, "/", name))))
}

// Inserts creates transfers.
func (g Generator) Inserts(block uint64, name string) []Change {
	return g.transfers(g.random(name), block, name)
}

// Upserts adds to balances, and uses every other update operation too.
func (g Generator) Upserts(block uint64, name string) []Change {
	return g.balances(g.random(name), block)
}

// Mixed is both, and orders that are created, updated and deleted.
func (g Generator) Mixed(block uint64, name string) []Change {
	random := g.random(name)
	return slices.Concat(g.transfers(random, block, name), g.balances(random, block), g.orders(random, block, name))
}

// Payload returns the output of any block, for scripted.Options.
func Payload(changes func(block uint64, name string) []Change) func(uint64, int) []byte {
	return func(block uint64, fork int) []byte { return Encode(changes(block, fmt.Sprint(block, "/", fork))...) }
}

func address(n int) string { return fmt.Sprintf("0x%.20x", sha256.Sum256(fmt.Append(nil, n))) }

func (g Generator) transfers(random *rand.Rand, block uint64, name string) (changes []Change) {
	_, at := scripted.Clock(block, 0)
	for i := range g.Rows {
		id := fmt.Sprint(name, ":", i)
		changes = append(changes, Change{Op: Create, Table: "transfers", PK: id, Fields: Texts{
			"block_num": fmt.Sprint(block), "timestamp": fmt.Sprint(at.Unix()),
			"contract": address(random.IntN(4)), "owner": address(random.IntN(g.Keys)),
			"tx": fmt.Sprintf("0x%x", sha256.Sum256([]byte(id))), "amount": fmt.Sprint(random.Uint64()), "memo": memos[i%len(memos)],
		}})
	}
	return changes
}

func (g Generator) balances(random *rand.Rand, block uint64) (changes []Change) {
	for range g.Rows {
		key, amount := random.IntN(g.Keys), fmt.Sprint(random.Int64()-1<<62)
		changes = append(changes, Change{Op: Upsert, Table: "balances", Keys: Texts{"contract": address(key % 4), "owner": address(key / 4)}, Fields: Texts{
			"add:balance": amount, "max:largest": amount, "min:smallest": amount,
			"set_if_null:first_block": fmt.Sprint(block), "set:last_block": fmt.Sprint(block),
		}})
	}
	return changes
}

// An order may be updated one and two blocks after its creation, and deleted in the block after those.
func (g Generator) orders(random *rand.Rand, block uint64, name string) (changes []Change) {
	for i := range g.Rows {
		id := func(age uint64) string { return fmt.Sprint(block-age, "/", i) }
		changes = append(changes, Change{Op: Create, Table: "orders", PK: id(0), Fields: Texts{
			"owner": address(random.IntN(g.Keys)), "status": "open", "filled": "0", "updatedIn": name,
		}})
		for age := uint64(1); age <= 2 && age < block; age++ {
			if random.IntN(2) == 0 {
				changes = append(changes, Change{Op: Update, Table: "orders", PK: id(age), Fields: Texts{
					"status": "partial", "add:filled": fmt.Sprint(random.IntN(1000)), "updatedIn": name,
				}})
			}
		}
		if block > 3 && random.IntN(2) == 0 {
			changes = append(changes, Change{Op: Delete, Table: "orders", PK: id(3)})
		}
	}
	return changes
}
