package clickhouse

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
)

// The codes that ch-go has no name for.
const (
	replicaStatusChanged       proto.Error = 416
	cannotScheduleTask         proto.Error = 439
	settingConstraintViolation proto.Error = 452
	violatedConstraint         proto.Error = 469
	deadlockAvoided            proto.Error = 473
	accessDenied               proto.Error = 497
	s3Error                    proto.Error = 499
	cannotAssignAlter          proto.Error = 517
	databaseReplicationFailed  proto.Error = 571
	notInitialized             proto.Error = 667
	invalidState               proto.Error = 668
	tooManyMutations           proto.Error = 692
	serverOverloaded           proto.Error = 745
)

// passingErrors go away by themselves.
var passingErrors = []proto.Error{
	// The network, also on the way to the server's own storage.
	proto.ErrNetworkError, proto.ErrSocketTimeout, proto.ErrAttemptToReadAfterEOF, proto.ErrCannotReadFromSocket,
	proto.ErrCannotWriteToSocket, proto.ErrAllConnectionTriesFailed, s3Error,
	// A server that is busy, or full.
	proto.ErrTooManySimultaneousQueries, proto.ErrNoFreeConnection, proto.ErrTooManyParts, tooManyMutations, proto.ErrQuotaExpired,
	proto.ErrMemoryLimitExceeded, proto.ErrCannotAllocateMemory, cannotScheduleTask, serverOverloaded, proto.ErrNotEnoughSpace,
	// A lock, or a shutdown.
	proto.ErrTimeoutExceeded, deadlockAvoided, cannotAssignAlter, proto.ErrAborted, proto.ErrUnfinished,
	// A replica, or Keeper, that is away or has just come back.
	proto.ErrTableIsReadOnly, proto.ErrKeeperException, proto.ErrNoZookeeper, proto.ErrTooLessLiveReplicas, proto.ErrUnknownStatusOfInsert,
	proto.ErrUnexpectedZookeeperError, replicaStatusChanged, proto.ErrUnsatisfiedQuorumForPreviousWrite, databaseReplicationFailed, notInitialized, invalidState,
}

var loginErrors = []proto.Error{proto.ErrAuthenticationFailed, proto.ErrUnknownUser, proto.ErrWrongPassword, proto.ErrRequiredPassword}

// classify tells a fence from other errors, and turns each of those into a refusal that is not known to pass.
func classify(err error) error {
	exception, answered := ch.AsException(err)
	if !answered {
		return db.Classify(err, errors.Is(err, ch.ErrClosed), "check that nothing has changed Weir's own tables")
	}
	// Some codes stand for several things, which only the message tells apart.
	is := func(code proto.Error, words string) bool {
		return exception.IsCode(code) && strings.Contains(exception.Message, words)
	}
	var fix string
	switch {
	case exception.IsCode(proto.ErrQueryWasCancelled), is(violatedConstraint, "Constraint `"+ownPrefix):
		return errFenced
	case is(proto.ErrMemoryLimitExceeded, "Query memory limit"):
		fix = "raise max_memory_usage for this user"
	case is(proto.ErrTooManyParts, "Too many partitions"):
		fix = "give the table coarser partitions"
	case is(proto.ErrUnfinished, "Exception happened during execution of mutation"):
		fix = "end the mutation that fails with KILL MUTATION"
	case is(proto.ErrBadArguments, "keeper_map_path_prefix"):
		fix = "on replicas the ledger is a KeeperMap table, so set keeper_map_path_prefix in each server's configuration"
	case exception.IsCode(passingErrors...), strings.Contains(exception.Message, "No space left on device"):
		return db.Classify(err, true, "")
	case exception.IsCode(loginErrors...):
		fix = "correct the DSN's user or password"
	case exception.IsCode(accessDenied, proto.ErrReadonly):
		fix = "give the user the grants in docs/clickhouse.md, and readonly=0"
	case strings.Contains(exception.Message, "while pushing to view"):
		fix = "mend or drop that materialized view"
	default:
		fix = "mend or remove what in the database causes this, such as a constraint or a changed column"
	}
	return db.Classify(err, false, fix)
}

var errFenced = fmt.Errorf("%w: ClickHouse stopped a write that had lost its lease", ledger.ErrStale)
