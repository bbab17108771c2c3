package scripted

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sort"
	"time"
)

// Clock gives each block of each fork a hash of its own, and blocks 12 seconds between them.
func Clock(number uint64, fork int) (hash string, at time.Time) {
	sum := sha256.Sum256([]byte(Ref{number, fork}.Cursor()))
	return hex.EncodeToString(sum[:]), time.Unix(1_700_000_000+12*int64(number), 0).UTC()
}

// Ref names one block of one fork.
type Ref struct {
	Number uint64
	Fork   int
}

const cursorFormat = "block-%d-fork-%d"

// Cursor resumes a stream after the block.
func (r Ref) Cursor() string { return fmt.Sprintf(cursorFormat, r.Number, r.Fork) }

// chain is the canonical chain at one moment. It is never changed in place.
type chain struct {
	head, final, lag uint64
	// forks is the first block of each fork that is still part of the chain, in rising order.
	forks []Ref
}

func (c chain) withHead(head uint64) chain {
	c.head, c.final = head, max(c.final, head-min(head, c.lag))
	return c
}

func (c chain) at(number uint64) Ref {
	i := sort.Search(len(c.forks), func(i int) bool { return c.forks[i].Number > number })
	if i == 0 {
		return Ref{number, 0}
	}
	return Ref{number, c.forks[i-1].Fork}
}

// junction returns the highest ancestor of r that is canonical, which may be r.
func (c chain) junction(r Ref) Ref {
	i := sort.Search(len(c.forks), func(i int) bool { return c.forks[i].Fork > r.Fork })
	if i == len(c.forks) || c.forks[i].Number > r.Number {
		return r
	}
	return c.at(c.forks[i].Number - 1)
}

// Push adds blocks at the head.
func (s *Server) Push(blocks uint64) { s.Reorg(0, blocks) }

// Reorg replaces the top depth blocks with length blocks of a new fork. It
// panics if one of them is final.
func (s *Server) Reorg(depth, length uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.chain
	if depth > c.head-c.final {
		panic(fmt.Sprintf("scripted: a reorg %d deep at head %d would remove final block %d", depth, c.head, c.final))
	}
	if depth > 0 {
		first := Ref{Number: c.head - depth + 1, Fork: c.at(^uint64(0)).Fork + 1}
		kept := slices.DeleteFunc(slices.Clone(c.forks), func(r Ref) bool { return r.Number >= first.Number })
		c.forks = slices.Concat(kept, []Ref{first})
	}
	s.chain = c.withHead(c.head - depth + length)
	close(s.moved)
	s.moved = make(chan struct{})
}

// Head is the highest block's number.
func (s *Server) Head() uint64 { c, _ := s.snapshot(); return c.head }

// Final is the highest final block's number.
func (s *Server) Final() uint64 { c, _ := s.snapshot(); return c.final }

// Canonical says which fork's block is at a height now.
func (s *Server) Canonical(number uint64) Ref { c, _ := s.snapshot(); return c.at(number) }

func (s *Server) snapshot() (chain, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.chain, s.moved
}
