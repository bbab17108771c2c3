package segment

import (
	"math"
	"sync"
	"time"
)

const (
	firstTarget = 4 << 20
	// Below minTarget the cost of a commit outweighs that of its rows.
	minTarget = 256 << 10
	// maxGrowth is how far one write's speed is trusted beyond its own size.
	maxGrowth = 4
)

// Sizer steers the size of segments toward what the database writes in a
// given time. It is safe for concurrent use.
type Sizer struct {
	duration time.Duration
	maxSize  int64

	mu            sync.Mutex
	target, limit int64
}

// NewSizer returns a sizer that aims at writes of the target duration, and never exceeds maxSize bytes.
func NewSizer(target time.Duration, maxSize int64) *Sizer {
	return &Sizer{duration: target, maxSize: maxSize, target: min(firstTarget, maxSize)}
}

// Target is the size at which to seal the open segment.
func (s *Sizer) Target() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limited()
}

func (s *Sizer) limited() int64 {
	if s.limit > 0 {
		return min(s.target, s.limit)
	}
	return s.target
}

// Limit holds the target down, until it is called with 0.
func (s *Sizer) Limit(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit = bytes
}

// Observe notes that the database wrote a segment of so many bytes in that time.
func (s *Sizer) Observe(bytes int64, took time.Duration) {
	if bytes <= 0 || took <= 0 {
		return
	}
	ideal := int64(float64(bytes) * min(float64(s.duration)/float64(took), maxGrowth))

	s.mu.Lock()
	defer s.mu.Unlock()
	// The fixed cost of a commit makes a small segment look slow, so it can
	// show that the database is faster than was thought, but not slower.
	if sealedEarly := bytes < s.limited()/4*3; sealedEarly && ideal < s.target {
		return
	}
	// It goes up at once, and down by the geometric mean, so that one stalled write does not undo all that was learnt.
	next := max(ideal, int64(math.Sqrt(float64(s.target)*float64(ideal))))
	s.target = min(max(next, minTarget), s.maxSize)
}

// Failed notes that a write of so many bytes did not succeed, perhaps for taking too long.
func (s *Sizer) Failed(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// One that was far from the target says nothing about it.
	if bytes >= s.limited()/4 {
		s.target = min(max(s.limited()/2, minTarget), s.maxSize)
	}
}
