package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
)

const readOnlyTransaction = "25006"

// passingCodes are the SQLSTATEs, and classes of them, that go away by themselves.
var passingCodes = []string{
	"08",                      // the connection, or a pooler's
	"40001", "40003", "40P01", // a conflict with another transaction
	"55006", "55P03", // a lock
	"53000", "53100", "53200", "53300", // a full disk, memory or connections
	"57", "25P03", "25P04", // a shutdown, a cancel or a timeout
	readOnlyTransaction, // a failover; see Database.transact
}

// fixes are found by SQLSTATE, or by its class.
var fixes = []struct{ code, fix string }{
	{"23", "mend the data or run `weir constraints drop`"},
	{"P0", "change or drop the trigger that raises this"},
	{"28", "correct the DSN's user or password"},
	{"42501", "grant the user that right"},
	{"3D", "restore the database"},
	{"3F", "restore the schema"},
	{"42P01", "restore the table"},
	{"", "mend or remove what in the database causes this, such as a trigger, a rule or a changed column"},
}

// classify turns every error into a refusal that is not known to pass.
func classify(err error) error {
	answer, answered := errors.AsType[*pgconn.PgError](err)
	if !answered {
		_, unreachable := errors.AsType[*pgconn.ConnectError](err)
		return db.Classify(err, unreachable || errors.Is(err, pgconn.ErrConnClosed), "check that nothing has changed Weir's own tables")
	}
	if passes(answer) || ledger.IsRefusal(err) {
		return err
	}
	where, _, _ := strings.Cut(answer.Where, "\n")
	for _, more := range []string{answer.Detail, where} {
		if more != "" {
			err = fmt.Errorf("%w: %.500s", err, strings.TrimSuffix(more, "."))
		}
	}
	i := slices.IndexFunc(fixes, func(f struct{ code, fix string }) bool { return strings.HasPrefix(answer.Code, f.code) })
	return db.Classify(err, false, fixes[i].fix)
}

func passes(answer *pgconn.PgError) bool {
	endsSession := answer.SeverityUnlocalized != "ERROR"
	switch {
	// A pooler has this code for everything. From the server, it is about a row's bytes.
	case answer.Code == "08P01":
		return endsSession || answer.Routine == ""
	// A crash, or a proxy that has lost its server.
	case strings.HasPrefix(answer.Code, "XX"), strings.HasPrefix(answer.Code, "58"):
		return endsSession
	}
	return slices.ContainsFunc(passingCodes, func(code string) bool { return strings.HasPrefix(answer.Code, code) })
}

func hasCode(err error, code string) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && answer.Code == code
}

var errReadOnly = ledger.Refusef("the server is read-only, as a standby is, or default_transaction_read_only is on: name the primary in the DSN, or turn that off")
