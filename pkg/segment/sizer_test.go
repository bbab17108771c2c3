package segment

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const mib = 1 << 20

// database takes a fixed time to commit, and writes so many bytes a second.
type database struct {
	commit time.Duration
	rate   float64
}

func (d database) took(bytes int64) time.Duration {
	return d.commit + time.Duration(float64(bytes)/d.rate*float64(time.Second))
}

func (d database) load(s *Sizer, segments int) {
	for range segments {
		s.Observe(s.Target(), d.took(s.Target()))
	}
}

func TestSizerFollowsTheDatabase(t *testing.T) {
	s := NewSizer(3*time.Second, 512*mib)
	assert.EqualValues(t, 4*mib, s.Target())
	for _, db := range []database{{10 * time.Millisecond, 100 * mib}, {time.Second, 2 * mib}, {0, 40 * mib}, {0, 0.5 * mib}} {
		db.load(s, 12)
		assert.InDelta(t, 3, db.took(s.Target()).Seconds(), 0.15, "%+v", db)
	}
}

func TestSizerStillShrinksUnderALimit(t *testing.T) {
	s := NewSizer(time.Second, 512*mib)
	database{0, 100 * mib}.load(s, 12)
	s.Limit(2 * mib)
	assert.EqualValues(t, 2*mib, s.Target())
	database{0, mib}.load(s, 20)
	assert.InEpsilon(t, mib, s.Target(), 0.05)
	database{0, 100 * mib}.load(s, 12)
	s.Failed(2 * mib)
	assert.EqualValues(t, mib, s.Target())
	s.Limit(0)
	database{0, 100 * mib}.load(s, 12)
	assert.InEpsilon(t, 100*mib, s.Target(), 0.05)
}

func TestSizerKeepsItsBounds(t *testing.T) {
	assert.EqualValues(t, 1000, NewSizer(time.Second, 1000).Target())
	s := NewSizer(time.Second, 64*mib)
	database{0, 1e12}.load(s, 20)
	assert.EqualValues(t, 64*mib, s.Target())
	database{time.Minute, 100 * mib}.load(s, 20)
	assert.EqualValues(t, 256<<10, s.Target())
}

func TestSizerLearnsNothingWrongFromEarlySeals(t *testing.T) {
	db := database{200 * time.Millisecond, 50 * mib}
	s := NewSizer(3*time.Second, 512*mib)
	db.load(s, 30)
	learnt := s.Target()
	for _, bytes := range []int64{0, 100, 50_000, mib, 20 * mib, learnt / 2} {
		s.Observe(bytes, db.took(bytes))
		s.Observe(bytes, time.Minute)
	}
	s.Observe(100, time.Nanosecond)
	s.Observe(mib, 0)
	assert.Equal(t, learnt, s.Target())
}
