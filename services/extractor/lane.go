package extractor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/pkg/segment"
)

// lane is one writer, with a spool of its own. To the ledger, the lanes of one
// extractor are so many extractors, and so they weaken no guarantee.
type lane struct {
	config Config
	log    *slog.Logger
	spool  *segment.Spool
	sizer  *segment.Sizer
	memory *memory
	agenda *agenda
	tally  tally
	// siblings is the owners of all the lanes that have used the spool.
	siblings []string
	// origin is that of the rows which this round makes.
	origin *segmentv1.Origin
	// opened is set once the loader has heard what only the start of a run tells it.
	opened bool
}

var laneFolder = regexp.MustCompile(`^lane-\d+-of-\d+$`)

// split returns a config for each lane.
func (c Config) split() ([]Config, error) {
	configs := []Config{c}
	if c.Lanes > 1 {
		if c.followsHead() {
			return nil, errors.New("a stream that follows the head has one writer: give --lanes a range that ends, with -t, and follow the head in another run")
		}
		configs = make([]Config, c.Lanes)
		for i := range configs {
			part := c
			part.Part = true
			part.Blocks = c.Blocks.Within(c.Blocks.Hull().Shard(uint64(i), uint64(c.Lanes)))
			part.Spool.Dir = filepath.Join(c.Spool.Dir, fmt.Sprintf("lane-%d-of-%d", i, c.Lanes))
			part.Spool.MaxSize = max(c.Spool.MaxSize/int64(c.Lanes), 1)
			part.Workers = c.Workers / c.Lanes
			part.Log = c.Log.With("lane", i)
			configs[i] = part
		}
	}
	return configs, checkNoOtherLanes(c.Spool.Dir, configs)
}

// spoolsUnder returns the folders that runs with any number of lanes have used.
func spoolsUnder(root string) []string {
	dirs := []string{root}
	children, _ := os.ReadDir(root) // Opening the spool says what is wrong with it.
	for _, child := range children {
		if laneFolder.MatchString(child.Name()) {
			dirs = append(dirs, filepath.Join(root, child.Name()))
		}
	}
	return dirs
}

// checkNoOtherLanes refuses to pay again for blocks that were sealed under another number of lanes.
func checkNoOtherLanes(root string, configs []Config) error {
	for _, dir := range spoolsUnder(root) {
		if !slices.ContainsFunc(configs, func(c Config) bool { return c.Spool.Dir == dir }) && segment.HasSegments(dir) {
			return fmt.Errorf("spool %s holds blocks of a run with another --lanes: run that one until they are loaded, or delete the spool", dir)
		}
	}
	return nil
}

// introduceLanes tells the lanes of each other, and of those that used the spool under another number of lanes.
func (e *Extractor) introduceLanes() {
	var dataset string
	var owners []string
	for _, dir := range spoolsUnder(e.config.Spool.Dir) {
		id := identityOf(dir)
		dataset, owners = cmp.Or(dataset, id.DatasetID), append(owners, id.Owner)
	}
	for _, l := range e.lanes {
		owners = append(owners, l.memory.Owner)
	}
	for _, l := range e.lanes {
		l.memory.former, l.siblings = dataset, owners
		l.agenda.abandoned = slices.Clone(owners)
	}
}

func (l *lane) holdsUnnoted() bool {
	return slices.ContainsFunc(l.spool.Entries(), func(e segment.Entry) bool { return e.Header.GetOrigin().GetRevision() == "" })
}

func openLane(c Config) (*lane, error) {
	spool, err := segment.OpenSpool(c.Spool.Dir, segment.SpoolOptions{MaxSize: c.Spool.MaxSize, Compression: c.Spool.Compression, Log: c.Log})
	if errors.Is(err, segment.ErrLocked) {
		return nil, fmt.Errorf("%w: give each extractor its own --spool-dir", err)
	}
	if err != nil {
		return nil, err
	}
	memory, err := readMemory(spool, c)
	if err != nil {
		return nil, errors.Join(err, spool.Close())
	}
	return &lane{
		config: c,
		log:    c.Log,
		spool:  spool,
		sizer:  segment.NewSizer(c.WriteDuration, c.MaxSegmentSize),
		memory: memory,
		agenda: newAgenda(c, spool, memory),
		tally:  tally{producer: stopwatch{on: nothing}, shipper: stopwatch{on: nothing}},
	}, nil
}

func (l *lane) run(ctx context.Context, r round) error {
	l.origin = &segmentv1.Origin{Rules: Rules, Revision: r.revision}
	l.agenda.begin(l.config.Blocks.Within(r.within).Plus(r.reload...).Plus(r.unfinished...), len(r.reload) > 0)
	producing, stopProducing := context.WithCancel(ctx)
	defer stopProducing()
	// After the producer fails, the blocks before the failure are still shipped.
	more, noMore := context.WithCancel(ctx)
	produced := make(chan error, 1)
	go func() {
		defer noMore()
		produced <- l.produce(producing)
	}()

	shipErr := (&shipper{lane: l, more: more, reload: r.reload}).run(ctx)
	stopProducing()
	if err := <-produced; err != nil {
		return err
	}
	if shipErr != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return shipErr
}
