package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/weir-data/weir/pkg/span"
)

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
func (s *shardFlag) cut(whole span.Span, typed span.Bounds) (span.Span, error) {
	if s.count == 0 {
		return whole, nil
	}
	if !typed.Start.Given || typed.FromHead() || whole.IsOpen() {
		return whole, errors.New("--shard needs an absolute -s and a -t, so that every shard cuts the same range")
	}
	return whole.Shard(s.index, s.count), nil
}
