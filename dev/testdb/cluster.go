package testdb

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"
)

// A Cluster is two replicas of one ClickHouse shard, and their ZooKeeper. They run [OldestClickHouse],
// since the embedded build cannot send parts to another replica, and neither build has a Keeper of its own.
//
// The cluster is named "default", and the macros {shard} and {replica} are set. A member's
// session ends 6 seconds after it was last heard, and tables are read-only until their replica has a new one.
type Cluster struct {
	Keeper   *Daemon
	Replicas [2]*Server
}

// replicaConfig lifts the limit on wrong parts, or a young table would stay read-only after a kill.
const replicaConfig = `
	<interserver_http_host>127.0.0.1</interserver_http_host>
	<interserver_http_port>%d</interserver_http_port>
	<macros><shard>1</shard><replica>r%d</replica></macros>
	<zookeeper>
		<node><host>127.0.0.1</host><port>%d</port></node>
		<session_timeout_ms>6000</session_timeout_ms>
		<operation_timeout_ms>5000</operation_timeout_ms>
	</zookeeper>
	<remote_servers><default><shard>
		<internal_replication>true</internal_replication>
		<replica><host>127.0.0.1</host><port>%d</port></replica>
		<replica><host>127.0.0.1</host><port>%d</port></replica>
	</shard></default></remote_servers>
	<distributed_ddl><path>/clickhouse/ddl</path></distributed_ddl>
	<keeper_map_path_prefix>/clickhouse/keeper_map</keeper_map_path_prefix>
	<merge_tree><replicated_max_ratio_of_wrong_parts>1</replicated_max_ratio_of_wrong_parts></merge_tree>
	<query_log/>`

// NewCluster starts a cluster of the test's own, and removes it when the test ends.
func NewCluster(t testing.TB) *Cluster {
	t.Helper()
	keeper := zooKeeper{must(toolPath("zookeeper", ""))(t)}
	program := must(toolPath("clickhouse", OldestClickHouse))(t)
	c := &Cluster{Keeper: closeWith(t, must(startDaemon(keeper, Options{}))(t))}

	ports := must(freePorts(6))(t)
	native, http, interserver := ports[:2], ports[2:4], ports[4:]
	var starting errgroup.Group
	for i := range c.Replicas {
		starting.Go(func() (err error) {
			config := fmt.Sprintf(replicaConfig, interserver[i], i+1, c.Keeper.options.Port, native[0], native[1])
			c.Replicas[i], err = launch(clickHouse{program: program, httpPort: http[i], moreConfig: config}, Options{Port: native[i]})
			if err == nil {
				closeWith(t, c.Replicas[i])
			}
			return err
		})
	}
	return must(c, starting.Wait())(t)
}

// freePorts returns n different ones.
func freePorts(n int) (ports []int, err error) {
	for len(ports) < n {
		port, err := FreePort()
		if err != nil {
			return nil, err
		}
		if !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	return ports, nil
}

// ReplicatedDatabase creates an empty database with the Replicated engine on both replicas, and returns its name.
func (c *Cluster) ReplicatedDatabase(t testing.TB) string {
	t.Helper()
	name := c.Replicas[0].newName()
	create := fmt.Sprintf("CREATE DATABASE %s ENGINE = Replicated('/databases/%[1]s', '{shard}', '{replica}')", name)
	return must(name, errors.Join(c.Replicas[0].Exec(t.Context(), create), c.Replicas[1].Exec(t.Context(), create)))(t)
}

// DSN returns a DSN that names both replicas. [Server.DSN] names one.
func (c *Cluster) DSN(database string) string {
	return fmt.Sprintf("clickhouse://default@%s,%s/%s", c.Replicas[0].Addr(), c.Replicas[1].Addr(), url.PathEscape(database))
}
