package clickhouse

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// The ledger table is a handful of slots, and only a slot's last row counts.
// Slot 0 has the snapshot: the whole ledger, as the last update left it. Each
// other slot has the record that one lease has reached since.
const snapshotSlot = 0

// lease is the right to write to one unfinished range.
type lease struct {
	// ID is higher than that of any lease before it.
	ID   uint64 `json:"id"`
	Slot uint32 `json:"slot"`
	// step counts the records written under the lease.
	step uint64
}

type snapshot struct {
	Format  int            `json:"format"`
	Epoch   uint64         `json:"epoch"`
	Dataset ledger.Dataset `json:"dataset"`
	Ranges  []ledger.Range `json:"ranges"`
	// Leases are found by the start of their range.
	Leases   map[uint64]lease `json:"leases"`
	GivenUp  span.Set         `json:"given_up,omitempty"`
	Replicas *replicas        `json:"replicas,omitempty"`
}

// slotRecord is a range's record, with the blocks that its last step undid.
type slotRecord struct {
	ledger.Range
	GivenUp span.Set `json:"given_up,omitempty"`
}

// state is the snapshot, brought up to date with the other slots.
type state struct {
	*ledger.Ledger
	leases map[uint64]lease
	// stamp is that of the update which wrote the snapshot.
	stamp uint64
	// givenUp is the blocks whose rows were to be deleted after the last writes, which may not have happened.
	givenUp span.Set
	// On replicas the snapshot is all that there is, and version counts the times that it was replaced.
	replicas *replicas
	version  uint64
}

// Schemas implements db.Database.
func (click *Database) Schemas(ctx context.Context) (names []string, err error) {
	err = click.conns.with(ctx, func(c *conn) error {
		names, err = c.texts(ctx, `SELECT database FROM system.tables WHERE name = `+literal(ledgerTable)+` ORDER BY database`)
		return err
	})
	return names, err
}

// Read implements db.Database.
func (click *Database) Read(ctx context.Context, schema string) (*ledger.Ledger, error) {
	var now state
	err := click.conns.with(ctx, func(c *conn) (err error) {
		now, err = dataset{conn: c, name: schema}.read(ctx)
		return err
	})
	if err == nil && !now.Exists() {
		return nil, ledger.ErrNoDataset
	}
	return now.Ledger, err
}

type slotRow struct {
	lease, step uint64
	record      []byte
}

// read is one SELECT, and so sees one moment. A database with no ledger has the zero one.
func (d dataset) read(ctx context.Context) (state, error) {
	rows := map[uint32]slotRow{}
	var (
		slot     proto.ColUInt32
		id, step proto.ColUInt64
		record   proto.ColStr
	)
	err := d.query(ctx, fmt.Sprintf(`SELECT slot, %s, step, record FROM %s ORDER BY slot, %[1]s DESC, step DESC LIMIT 1 BY slot`,
		leaseColumn, d.table(ledgerTable)),
		func(i int) { rows[slot[i]] = slotRow{id[i], step[i], []byte(record.Row(i))} },
		&slot, &id, &step, &record)
	if err != nil && !ch.IsErr(err, proto.ErrUnknownTable, proto.ErrUnknownDatabase) {
		return state{}, err
	}
	if _, ok := rows[snapshotSlot]; !ok {
		return state{Ledger: new(ledger.Ledger)}, nil
	}
	now, err := decodeState(rows)
	if err != nil {
		return state{}, ledger.Refusef("cannot read %s: %w", d.table(ledgerTable), err)
	}
	return now, nil
}

func decodeState(rows map[uint32]slotRow) (state, error) {
	var s snapshot
	err := json.Unmarshal(rows[snapshotSlot].record, &s)
	if s.Format > ledger.Format {
		return state{}, fmt.Errorf("it has format %d, and this release reads up to %d: upgrade Weir", s.Format, ledger.Format)
	}
	if err != nil {
		return state{}, err
	}
	for i, r := range s.Ranges {
		l, leased := s.Leases[r.Start]
		row := rows[l.Slot]
		if !leased || row.lease != l.ID {
			continue
		}
		var latest slotRecord
		if err := json.Unmarshal(row.record, &latest); err != nil {
			return state{}, err
		}
		s.Ranges[i], s.GivenUp = latest.Range, s.GivenUp.Plus(latest.GivenUp...)
		l.step = row.step
		s.Leases[r.Start] = l
	}
	for i, r := range s.Ranges {
		s.Ranges[i] = r.Upgraded()
	}
	return state{
		Ledger: &ledger.Ledger{Dataset: s.Dataset, Epoch: s.Epoch, Ranges: s.Ranges},
		leases: s.Leases, givenUp: s.GivenUp,
		stamp: rows[snapshotSlot].lease, replicas: s.Replicas, version: rows[snapshotSlot].step,
	}, nil
}

// writeSnapshot commits an update.
func (d dataset) writeSnapshot(ctx context.Context, s state) error {
	return d.writeSlot(ctx, lease{ID: s.stamp, Slot: snapshotSlot}, s.snapshot())
}

func (s state) snapshot() snapshot {
	return snapshot{Format: ledger.Format, Epoch: s.Epoch, Dataset: s.Dataset, Ranges: s.Ranges, Leases: s.leases, GivenUp: s.givenUp, Replicas: s.replicas}
}

func (d dataset) writeSlot(ctx context.Context, l lease, record any) error {
	text, err := json.Marshal(record)
	if err != nil {
		return fmt.Errorf("encode the ledger: %w", err)
	}
	var column proto.ColStr
	column.AppendBytes(text)
	return d.do(ctx, d.insertQuery(ledgerTable, l, proto.Input{
		{Name: "slot", Data: proto.ColUInt32{l.Slot}},
		{Name: leaseColumn, Data: proto.ColUInt64{l.ID}},
		{Name: "step", Data: proto.ColUInt64{l.step}},
		{Name: "record", Data: column},
	}))
}
