package ledger

import (
	"errors"
	"fmt"
)

var (
	// ErrNoDataset means that a schema has no ledger.
	ErrNoDataset = errors.New("no dataset")

	// ErrStale means that the writer's picture of the ledger is out of date. It
	// opens the dataset again, and learns what is true now.
	ErrStale = errors.New("the ledger has moved on")
)

// RefusalError is an error that no retry can mend. Its text names the fix.
type RefusalError struct{ error }

// Refusef formats a RefusalError.
func Refusef(format string, args ...any) error { return RefusalError{fmt.Errorf(format, args...)} }

func (e RefusalError) Unwrap() error { return e.error }

// IsRefusal reports whether err is a RefusalError, or wraps one.
func IsRefusal(err error) bool { return errors.As(err, &RefusalError{}) }
