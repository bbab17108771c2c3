package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/weir-data/weir/pkg/span"
)

// blockFlag is a block number, or with a sign a distance from some other block.
type blockFlag struct {
	set    bool
	sign   byte
	number uint64
}

func (b *blockFlag) Type() string { return "block" }

func (b *blockFlag) String() string {
	if !b.set {
		return ""
	}
	return strings.Trim(string(b.sign), "\x00") + strconv.FormatUint(b.number, 10)
}

func (b *blockFlag) Set(text string) (err error) {
	*b = blockFlag{set: true}
	if strings.HasPrefix(text, "+") || strings.HasPrefix(text, "-") {
		b.sign, text = text[0], text[1:]
	}
	if b.number, err = strconv.ParseUint(text, 10, 61); err != nil {
		return errors.New("give a block number, in digits")
	}
	return nil
}

// rangeFlags are -s and -t, as `substreams` reads them.
type rangeFlags struct {
	start, stop blockFlag
}

func (f *rangeFlags) register(flags *pflag.FlagSet) {
	flags.VarP(&f.start, "start-block", "s", "first block; -N is N behind the head (default: the module's initial block, or the files' first)")
	flags.VarP(&f.stop, "stop-block", "t", "stop before this block; +N is N after the start (default: follow the head)")
}

func (f *rangeFlags) fromHead() bool { return f.start.sign == '-' }

// resolve returns the span typed. first is the default start, and behindHead finds a relative one.
func (f *rangeFlags) resolve(first uint64, behindHead func(blocks uint64) (uint64, error)) (s span.Span, err error) {
	switch s.Start = f.start.number; {
	case f.fromHead():
		if s.Start, err = behindHead(f.start.number); err != nil {
			return s, err
		}
	case f.start.sign == '+' || s.Start == 0:
		s.Start += first
	}
	switch s.Stop = f.stop.number; {
	case f.stop.sign == '-':
		return s, errors.New("-t cannot be negative: give a block, or +N for N blocks")
	case f.stop.sign == '+':
		s.Stop += s.Start
	case s.Stop == 0:
		s.Stop = span.Open
	}
	if s.Empty() {
		return s, fmt.Errorf("no block lies from %d up to %d: -t is exclusive, and must be above -s", s.Start, s.Stop)
	}
	return s, nil
}

// shardFlag is part I, counted from 0, of N.
type shardFlag struct{ index, count uint64 }

func (s *shardFlag) Type() string { return "I/N" }

func (s *shardFlag) String() string {
	if s.count == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d", s.index, s.count)
}

func (s *shardFlag) Set(text string) error {
	i, n, _ := strings.Cut(text, "/")
	index, indexErr := strconv.ParseUint(i, 10, 32)
	count, countErr := strconv.ParseUint(n, 10, 32)
	if indexErr != nil || countErr != nil || index >= count {
		return errors.New("give I/N with I from 0 to N-1, such as 0/8")
	}
	s.index, s.count = index, count
	return nil
}

// cut returns the shard's part of whole, which every shard must resolve alike.
func (s *shardFlag) cut(whole span.Span, typed *rangeFlags) (span.Span, error) {
	if s.count == 0 {
		return whole, nil
	}
	if !typed.start.set || typed.fromHead() || whole.IsOpen() {
		return whole, errors.New("--shard needs an absolute -s and a -t, so that every shard cuts the same range")
	}
	return whole.Shard(s.index, s.count), nil
}
