package span

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Bound is a block number, or with a sign a distance from some other block. It is a flag's value.
type Bound struct {
	Given bool
	// Sign is '+', '-' or 0.
	Sign   byte
	Number uint64
}

// Type names the value in a flag's help.
func (b *Bound) Type() string { return "block" }

func (b *Bound) String() string {
	if !b.Given {
		return ""
	}
	return strings.Trim(string(b.Sign), "\x00") + strconv.FormatUint(b.Number, 10)
}

// Set reads a bound as it is typed.
func (b *Bound) Set(text string) (err error) {
	*b = Bound{Given: true}
	if strings.HasPrefix(text, "+") || strings.HasPrefix(text, "-") {
		b.Sign, text = text[0], text[1:]
	}
	if b.Number, err = strconv.ParseUint(text, 10, 61); err != nil {
		return errors.New("give a block number, in digits")
	}
	return nil
}

// Bounds are -s and -t, as `substreams` reads them. The zero Bounds are all blocks.
type Bounds struct{ Start, Stop Bound }

// FromHead reports whether the start counts back from the chain's head.
func (b Bounds) FromHead() bool { return b.Start.Sign == '-' }

// Resolve returns the blocks meant. first is the default start, and behindHead finds one that counts from the head.
func (b Bounds) Resolve(first uint64, behindHead func(blocks uint64) (uint64, error)) (s Span, err error) {
	switch s.Start = b.Start.Number; {
	case b.FromHead():
		if s.Start, err = behindHead(b.Start.Number); err != nil {
			return s, err
		}
	case b.Start.Sign == '+' || s.Start == 0:
		s.Start += first
	}
	switch s.Stop = b.Stop.Number; {
	case b.Stop.Sign == '-':
		return s, errors.New("-t cannot be negative: give a block, or +N for N blocks")
	case b.Stop.Sign == '+':
		s.Stop += s.Start
	case s.Stop == 0:
		s.Stop = Open
	}
	if s.Empty() {
		return s, fmt.Errorf("no block lies from %d up to %d: -t is exclusive, and must be above -s", s.Start, s.Stop)
	}
	return s, nil
}
