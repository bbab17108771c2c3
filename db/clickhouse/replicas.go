package clickhouse

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/pkg/ledger"
)

// replicas says how a dataset comes to be on several servers. Any statement may reach any of them.
type replicas struct {
	// Cluster is empty where the database itself replicates its tables' definitions.
	Cluster string `json:"cluster,omitempty"`
	// Cloud shares every table by itself, and confirms an insert only once all can read it.
	Cloud bool `json:"cloud,omitempty"`
}

// replicasOf returns those that a dataset is on, or that a new one will be on. It is nil for one server.
func (click *Database) replicasOf(ctx context.Context, d dataset, now state) (r *replicas, err error) {
	if r = now.replicas; !now.Exists() {
		if r, err = click.findReplicas(ctx, d); err != nil {
			return nil, err
		}
	}
	switch {
	case r != nil && (r.Cluster == "" || click.cluster == "" || r.Cluster == click.cluster):
		return r, nil
	case r != nil:
		return nil, ledger.Refusef("the dataset is on cluster %q: leave out --cluster", r.Cluster)
	case click.cluster != "":
		return nil, ledger.Refusef("the dataset is on this server alone: leave out --cluster, or load into another --schema")
	case len(click.conns.addresses) > 1:
		return nil, ledger.Refusef("the DSN names several servers, and the database is not replicated: name one, " +
			"or for a new dataset give --cluster (docs/clickhouse.md, Replicas)")
	}
	return nil, nil //nolint:nilnil // Nil is one server.
}

func (click *Database) findReplicas(ctx context.Context, d dataset) (*replicas, error) {
	if click.cloud {
		return &replicas{Cloud: true}, nil
	}
	r, cluster := &replicas{Cluster: click.cluster}, click.cluster
	replicated, err := d.isReplicated(ctx)
	if replicated {
		r.Cluster, cluster = "", d.name
	}
	if err != nil || cluster == "" {
		return nil, err
	}
	switch shards, err := d.count(ctx, `SELECT uniqExact(shard_num) FROM system.clusters WHERE cluster = `+literal(cluster)); {
	case err != nil:
		return nil, err
	case shards == 0 && replicated:
		return nil, errors.New("the server does not know the database's replicas yet")
	case shards == 0:
		return nil, ledger.Refusef("the server has no cluster %q: give --cluster a name from system.clusters", cluster)
	case shards > 1:
		return nil, ledger.Refusef("cluster %q has %d shards, and a dataset lives on the replicas of one: use a cluster of one shard", cluster, shards)
	}
	return r, nil
}

func (d dataset) isReplicated(ctx context.Context) (bool, error) {
	return d.any(ctx, `system.databases WHERE engine = 'Replicated' AND name = `+literal(d.name))
}

// spread rewrites a statement for one server so that it makes the same on every replica.
func (r *replicas) spread(statement string) string {
	t := tokenize(statement)
	_, named := t.subject()
	if t.is(0, "RENAME", "EXCHANGE") {
		named = len(t)
	}
	if r.Cloud || named == 0 {
		return statement
	}
	var spread strings.Builder
	copied, onCluster := 0, r.Cluster == ""
	insert := func(at int, text string) {
		spread.WriteString(statement[copied:at] + text)
		copied = at
	}
	for i := range t {
		onCluster = onCluster || t.is(i, "ON") && t.is(i+1, "CLUSTER")
	}
	if !onCluster {
		insert(t[named-1].end, " ON CLUSTER "+quoteName(r.Cluster))
	}
	for i := named; i < len(t); i++ {
		isEngine := t.is(i-1, "ENGINE") || t.is(i-2, "ENGINE") && t.is(i-1, "=")
		if _, replicated := familyOf(t[i].text); isEngine && !replicated && strings.HasSuffix(t[i].text, "MergeTree") {
			insert(t[i].end-len(t[i].text), "Replicated")
		}
	}
	insert(len(statement), "")
	return spread.String()
}

// ddlSettings make a statement return only once every replica has run it.
func (r *replicas) ddlSettings() []ch.Setting {
	if r.Cloud {
		return settingsOf("alter_sync", "2", "distributed_ddl_output_mode", "none_only_active")
	}
	return settingsOf("alter_sync", "2", "distributed_ddl_output_mode", "none", "default_table_engine", "ReplicatedMergeTree")
}

// quorum returns the settings with which an insert succeeds only once every replica has it. With
// fewer, a reader of another would find the ledger holding blocks that its tables lack.
func (click *Database) quorum(ctx context.Context, d dataset) (settings []ch.Setting, err error) {
	if d.replicas == nil {
		return nil, nil
	}
	if click.untimed {
		// Nothing else stops an insert on a replica that was paused.
		settings = settingsOf("max_execution_time", "600")
	}
	if d.replicas.Cloud {
		return settings, nil
	}
	all, err := d.count(ctx, `SELECT toUInt64(total_replicas) FROM system.replicas WHERE database = `+literal(d.name)+` AND table = `+literal(notesTable))
	if err == nil && all == 0 {
		err = errors.New("the replica has no connection to Keeper")
	}
	return append(settings, settingsOf("insert_quorum", number(all), "insert_quorum_parallel", "1", "insert_quorum_timeout", "20000")...), err
}

// everywhere is quorum for a caller that has not read the ledger, and whose insert is no repeat.
func (click *Database) everywhere(ctx context.Context, c *conn, schema string) ([]ch.Setting, error) {
	d := dataset{conn: c, name: schema}
	now, err := d.read(ctx)
	if err != nil {
		return nil, err
	}
	d.replicas = now.replicas
	settings, err := click.quorum(ctx, d)
	return append(settings, ch.Setting{Key: "insert_deduplication_token", Value: rand.Text()}), err
}

// checkViewsEverywhere holds inserts back while some replica lacks a materialized view, which would miss those that reach it.
func (d dataset) checkViewsEverywhere(ctx context.Context, c *catalog) error {
	if d.replicas == nil || d.replicas.Cluster == "" {
		return nil
	}
	tables := list(c.reached(c.roots), func(n *node) string { return "(" + literal(n.database) + ", " + literal(n.name) + ")" })
	uneven, err := d.texts(ctx, `SELECT name FROM clusterAllReplicas(`+literal(d.replicas.Cluster)+`, system.tables) WHERE (database, name) IN (`+tables+`)
		GROUP BY database, name HAVING uniqExact(arraySort(dependencies_table)) > 1 SETTINGS skip_unavailable_shards = 0`)
	if len(uneven) > 0 {
		return fmt.Errorf("the replicas do not have the same materialized views on table %s: make each ON CLUSTER, and this run will go on", quoteName(uneven[0]))
	}
	return err
}

// createKeeperLedger has a new path each time. A dropped table's data stays in Keeper for some minutes.
func createKeeperLedger(database string) string {
	return fmt.Sprintf(`CREATE TABLE IF NOT EXISTS %s (slot UInt32, %s UInt64, step UInt64, record String) ENGINE = KeeperMap('/weir/%s') PRIMARY KEY slot`,
		qualified(database, ledgerTable), leaseColumn, rand.Text())
}

const throwIfFired proto.Error = 395

// replace stores a ledger in place of the one that was read, unless that is no longer the latest. A read may lag, and then just loses.
func (d dataset) replace(ctx context.Context, read state, l *ledger.Ledger) (after state, won bool, err error) {
	after = state{Ledger: l, replicas: d.replicas, stamp: read.stamp, version: read.version + 1}
	text, err := json.Marshal(after.snapshot())
	if err != nil {
		return state{}, false, fmt.Errorf("encode the ledger: %w", err)
	}
	statement := fmt.Sprintf(`ALTER TABLE %s UPDATE step = step + 1 + throwIf(step != %d OR %s != %d), record = %s WHERE slot = %d`,
		d.table(ledgerTable), read.version, leaseColumn, read.stamp, literal(string(text)), snapshotSlot)
	if !read.Exists() {
		after.stamp = uint64(time.Now().UnixNano())
		statement = fmt.Sprintf(`INSERT INTO %s SELECT %d, %d, %d, %s`, d.table(ledgerTable), snapshotSlot, after.stamp, after.version, literal(string(text)))
	}
	err = d.exec(ctx, statement, ch.SettingInt("keeper_map_strict_mode", 1))
	if e, ok := ch.AsException(err); ok && (e.IsCode(throwIfFired) || e.IsCode(proto.ErrKeeperException) && lostRace(e.Message)) {
		return state{}, false, nil
	}
	return after, err == nil, err
}

func lostRace(message string) bool {
	return strings.Contains(message, "Bad version") || strings.Contains(message, "Node exists")
}

// runOnReplicas needs no lock and no fence, since nothing is deleted, and an ended attempt can only repeat its intent.
func (u *updater) runOnReplicas(ctx context.Context) (state, error) {
	for equipped := false; ; equipped = true {
		before, change, err := u.plan(ctx)
		if err == nil && !change.Layout.Empty() {
			err = u.unlessMoved(ctx, before, u.makeTables(ctx, change))
		}
		// Only once, or busy writers would always have moved on meanwhile.
		if err == nil && (!equipped || !change.Layout.Empty()) {
			err = u.equip(ctx, change.After)
		}
		if err != nil {
			return state{}, err
		}
		if after, won, err := u.replace(ctx, before, change.After); won || err != nil {
			return after, err
		}
	}
}

func (a *appender) runOnReplicas(ctx context.Context, now state) (ledger.Range, error) {
	step := a.segment.Step
	record, _ := now.RangeAt(step.From.Next)
	if record.Applied(step) {
		return record, nil
	}
	next, err := record.Advance(step)
	if err != nil {
		return ledger.Range{}, err
	}
	latest := now
	a.save = func(r ledger.Range) error {
		for {
			l := latest.Clone()
			i := slices.IndexFunc(l.Ranges, func(stored ledger.Range) bool { return sameRecord(stored, a.record) })
			if i < 0 {
				if slices.ContainsFunc(l.Ranges, func(stored ledger.Range) bool { return sameRecord(stored, r) }) {
					return nil // The server repeated a write whose answer Keeper had lost.
				}
				return fmt.Errorf("%w: attempt %d has lost its claim on block %d", ledger.ErrStale, step.Attempt, step.From.Next)
			}
			l.Ranges[i] = r
			after, won, err := a.replace(ctx, latest, l)
			if won || err != nil {
				latest = after
				return err
			}
			if latest, err = a.read(ctx); err != nil {
				return err
			}
		}
	}
	return next, a.write(ctx, now, next)
}

// sameRecord compares what would be stored, in which an empty list is no list.
func sameRecord(a, b ledger.Range) bool {
	first, err := json.Marshal(a)
	second, _ := json.Marshal(b)
	return err == nil && string(first) == string(second)
}
