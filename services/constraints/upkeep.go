package constraints

import (
	"slices"
	"sync"
	"time"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
)

const (
	// headMemory is how long a live segment shows that its tail is at the head.
	// The ledger cannot: it says the same of an extractor that stopped last week.
	headMemory = time.Minute
	// A dataset is looked at often while its constraints wait for a gap to close, and then only for the metric.
	eagerInterval, idleInterval = time.Second, 15 * time.Second
)

// upkeep is the work that loading leaves behind, for each schema that has some.
type upkeep struct {
	mu        sync.Mutex
	lastLive  map[string]time.Time
	analyzing map[string]bool
}

// SawHead keeps a watch on the schema for as long as live segments come.
func (s *Service) SawHead(name string) {
	s.upkeep.mu.Lock()
	defer s.upkeep.mu.Unlock()
	if _, watched := s.upkeep.lastLive[name]; !watched && s.constrainer != nil {
		s.watches.Go(func() { s.watch(name) })
	}
	s.upkeep.lastLive[name] = time.Now()
}

func (u *upkeep) stillLive(name string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if time.Since(u.lastLive[name]) > headMemory {
		delete(u.lastLive, name)
		return false
	}
	return true
}

// watch polls, because the last gap may be closed through another loader.
func (s *Service) watch(name string) {
	for s.upkeep.stillLive(name) {
		interval := idleInterval
		if waiting, err := s.buildIfDue(name); err != nil && s.alive.Err() == nil {
			s.log.Warn("could not check the constraints", "schema", name, "error", err)
		} else if waiting {
			interval = eagerInterval
		}
		select {
		case <-time.After(interval):
		case <-s.alive.Done():
			return
		}
	}
}

// buildIfDue is --apply-constraints auto. It reports whether that is still waiting for its moment.
func (s *Service) buildIfDue(name string) (waiting bool, err error) {
	l, err := s.db.Read(s.alive, name)
	if err != nil {
		return false, err
	}
	if l.Constraints.AwaitsAuto() && !l.CaughtUp() {
		return true, nil
	}
	found, err := s.inspect(s.alive, name, l)
	if err == nil && l.Constraints.AwaitsAuto() && len(missing(found.Constraints)) > 0 {
		<-s.startPass(db.Pass{Schema: name, Goal: db.BuildIfDue, Effort: s.effort}, nil) // The pass logs its own failures.
	}
	return false, err
}

// AfterLoad refreshes the statistics, which a bulk load leaves empty, when no backfill is left.
func (s *Service) AfterLoad(name string, l *ledger.Ledger) {
	if s.constrainer == nil || slices.ContainsFunc(l.Ranges, func(r ledger.Range) bool { return !r.Finished() && !r.IsOpen() }) {
		return
	}
	s.upkeep.mu.Lock()
	defer s.upkeep.mu.Unlock()
	_, running := s.upkeep.analyzing[name]
	s.upkeep.analyzing[name] = true
	if running {
		return
	}
	s.chores.Go(func() {
		for s.upkeep.takeAnalysis(name) {
			if err := s.analyze(name, l.Dataset); err != nil && s.alive.Err() == nil {
				s.log.Warn("could not analyze the tables", "schema", name, "error", err)
			}
		}
	})
}

// takeAnalysis reports whether a load has ended since the last analysis began.
func (u *upkeep) takeAnalysis(name string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.analyzing[name] {
		delete(u.analyzing, name)
		return false
	}
	u.analyzing[name] = false
	return true
}

func (s *Service) analyze(name string, dataset ledger.Dataset) error {
	release, err := s.host.Admit(s.alive, false)
	if err != nil {
		return err
	}
	defer release()
	return s.constrainer.Analyze(s.alive, name, dataset)
}
