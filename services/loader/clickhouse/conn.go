package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/services/loader/ledger"
)

// conn is one connection, for one goroutine at a time.
type conn struct{ client *ch.Client }

func (c *conn) close() { _ = c.client.Close() } // The error is that it was closed already.

func (c *conn) answers(ctx context.Context, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return c.client.Ping(ctx) == nil
}

// do runs q, and closes the connection if it may be left in mid-conversation.
func (c *conn) do(ctx context.Context, q ch.Query) error {
	// ch-go heeds its context only between packets.
	stop := context.AfterFunc(ctx, c.close)
	err := c.client.Do(ctx, q)
	if !stop() || err != nil && (q.Input != nil || !ch.IsException(err)) {
		c.close()
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), classify(err))
	}
	return nil
}

// exec runs a statement, and drops whatever it returns.
func (c *conn) exec(ctx context.Context, statement string) error {
	var dropped proto.Results
	return c.do(ctx, ch.Query{
		Body:     statement,
		Result:   dropped.Auto(),
		OnResult: func(context.Context, proto.Block) error { return nil },
	})
}

// query calls row with each index into columns, as blocks of the result arrive.
func (c *conn) query(ctx context.Context, query string, row func(i int), columns ...proto.ColResult) error {
	results := make(proto.Results, len(columns))
	for i, column := range columns {
		results[i].Data = column
	}
	return c.do(ctx, ch.Query{Body: query, Result: results, OnResult: func(_ context.Context, block proto.Block) error {
		for i := range block.Rows {
			row(i)
		}
		return nil
	}})
}

// any reports whether from, a table with perhaps a WHERE clause, has a row.
func (c *conn) any(ctx context.Context, from string) (found bool, err error) {
	err = c.query(ctx, `SELECT 1 FROM `+from+` LIMIT 1`, func(int) { found = true }, new(proto.ColUInt8))
	return found, err
}

// permanentErrors come back at every retry. Code 497 is ACCESS_DENIED, 344 SUPPORT_IS_DISABLED.
var permanentErrors = []proto.Error{
	proto.ErrAuthenticationFailed, proto.ErrUnknownUser, proto.ErrWrongPassword, proto.ErrRequiredPassword,
	proto.ErrReadonly, proto.ErrUnknownSetting, proto.ErrNotImplemented, 497, 344,
	proto.ErrSyntaxError, proto.ErrBadArguments, proto.ErrIncorrectQuery, proto.ErrArgumentOutOfBound,
	proto.ErrIllegalColumn, proto.ErrIllegalTypeOfArgument, proto.ErrUnknownIdentifier, proto.ErrTypeMismatch,
	proto.ErrNoSuchColumnInTable, proto.ErrSizesOfArraysDoesntMatch, proto.ErrTooLargeStringSize,
	violatedConstraint,
}

const violatedConstraint proto.Error = 469

// classify tells a fence, and the server's permanent errors, from those worth a retry.
func classify(err error) error {
	exception, ok := ch.AsException(err)
	if !ok {
		return err
	}
	switch {
	case exception.IsCode(proto.ErrQueryWasCancelled),
		exception.IsCode(violatedConstraint) && strings.Contains(exception.Message, "Constraint `"+ownPrefix):
		return errFenced
	case exception.IsCode(permanentErrors...):
		return ledger.Refusef("%w", exception)
	}
	return exception
}

var errFenced = fmt.Errorf("%w: ClickHouse stopped a write that had lost its lease", ledger.ErrStale)

func isRefusal(err error) bool { return errors.As(err, &ledger.RefusalError{}) }

// sleep waits for d, or for ctx to end.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
