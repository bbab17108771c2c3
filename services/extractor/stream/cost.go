package stream

import (
	"errors"
	"fmt"
	"slices"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"

	"github.com/weir-data/weir/pkg/span"
)

// ErrOverLimit matches a request that costs more than Config.LimitProcessedBlocks.
var ErrOverLimit = errors.New("over --limit-processed-blocks")

// Progress is how far the provider is with the blocks that its cache lacked.
// A block counts once for each stage of modules that must run on it.
type Progress struct {
	Done, Total uint64
	// Stores is how many of the blocks still to do are for stores.
	Stores uint64
	// Jobs is how many workers the provider has on it.
	Jobs int
	// Handoff is where cached output ends. For a stream with no stop it is a little below the head.
	Handoff uint64
}

// cost is the blocks that a provider must process for one request. A current
// server states it in its session. An older one says there only where its
// parallel work ends, and half a second later, if it is not done by then, which
// parts of that work its cache holds.
type cost struct {
	stated   bool
	linear   uint64 // above the handoff, which no cache can spare
	parallel uint64 // below it, and not in the cache when first reported
	reported bool
	// storesLeft is what the last report left to do for stores.
	storesLeft uint64
}

// estimate states what the session tells of the cost.
func (c *connection) estimate() error {
	c.report(Progress{})
	s := c.session
	where := []any{"start", s.GetResolvedStartBlock(), "trace_id", s.GetTraceId()}
	if c.cost.stated = sessionBefore.of(s) > 0 || sessionAfter.of(s) > 0; c.cost.stated {
		return c.charge(sessionBeforeUncached.of(s), sessionAfterUncached.of(s), where...)
	}

	end := c.rest.Stop
	if end == span.Open {
		end = 0 // to follow the head has no total
		if c.config.DevelopmentMode {
			end = c.head.head // in this mode all of history lies above the handoff
		}
	}
	c.cost.linear = span.Span{Start: s.GetLinearHandoffBlock(), Stop: end}.Len()
	if !c.estimated {
		c.estimated = true
		stores, _ := c.storeBlocks(func(string) bool { return true })
		c.log.With("for_stores", stores.Len(), "for_output", c.outputBlocks().Len()+c.cost.linear).
			Info("the provider must process at most these blocks, less what it has cached", where...)
	}
	return c.checkLimit(0, c.cost.linear)
}

func (c *connection) progress(p *pbrpc.ModulesProgress) error {
	if c.session == nil || len(p.GetStages()) == 0 {
		return nil
	}
	var stores, output uint64
	for _, stage := range p.GetStages() {
		if slices.Contains(stage.GetModules(), c.config.OutputModule) {
			output += span.Union(c.outputBlocks()).Minus(completed(stage)).Len()
		} else {
			stores += c.storeBlocksLeft(stage)
		}
	}
	left := stores + output
	c.cost.storesLeft = stores
	if !c.cost.reported {
		c.cost.reported, c.cost.parallel = true, left
		if !c.cost.stated {
			if err := c.charge(stores, output+c.cost.linear); err != nil {
				return err
			}
		}
	}

	done := c.cost.parallel - min(left, c.cost.parallel)
	c.advanced = c.advanced || done > 0
	for _, job := range p.GetRunningJobs() {
		done += job.GetProcessedBlocks()
	}
	c.report(Progress{Done: min(done, c.cost.parallel), Total: c.cost.parallel, Stores: stores, Jobs: len(p.GetRunningJobs())})
	return nil
}

// charge logs the cost, now that it is known, and holds it against the limit.
func (c *connection) charge(stores, output uint64, attrs ...any) error {
	c.log.With("for_stores", stores, "for_output", output).Info("the provider must process these blocks, which its cache lacks", attrs...)
	return c.checkLimit(stores, output)
}

func (c *connection) report(p Progress) {
	if c.config.OnProgress != nil {
		p.Handoff = c.session.GetLinearHandoffBlock()
		c.config.OnProgress(p)
	}
}

func (c *connection) checkLimit(stores, output uint64) error {
	total, limit := stores+output, c.config.LimitProcessedBlocks
	if limit == 0 || total <= limit {
		return nil
	}
	return fmt.Errorf("the provider must process %d blocks, %d of them for stores, which is %w %d: raise the limit, or ask for less",
		total, stores, ErrOverLimit, limit)
}

// outputBlocks is where the output module runs in parallel.
func (c *connection) outputBlocks() span.Span {
	return span.Span{Start: c.session.GetResolvedStartBlock(), Stop: min(c.session.GetLinearHandoffBlock(), c.rest.Stop)}
}

// storeBlocks returns where any of the chosen stores runs in parallel, and the last of their initial blocks.
func (c *connection) storeBlocks(chosen func(name string) bool) (blocks span.Span, lastInitial uint64) {
	blocks = span.Span{Start: span.Open, Stop: c.session.GetLinearHandoffBlock()}
	for _, m := range c.config.Modules.GetModules() {
		if m.GetKindStore() != nil && chosen(m.GetName()) {
			blocks.Start, lastInitial = min(blocks.Start, m.GetInitialBlock()), max(lastInitial, m.GetInitialBlock())
		}
	}
	return blocks, lastInitial
}

func (c *connection) storeBlocksLeft(stage *pbrpc.Stage) uint64 {
	blocks, lastInitial := c.storeBlocks(func(name string) bool { return slices.Contains(stage.GetModules(), name) })
	done := completed(stage)
	// A server cuts a stage's ranges at the initial block of one of its stores, not always the lowest.
	if len(done) > 0 && done[0].Start <= lastInitial {
		blocks.Start = max(blocks.Start, done[0].Start)
	}
	return span.Union(blocks).Minus(done).Len()
}

// completed is what a stage has no need to process. From v1.23 its ranges leave out what was cached.
func completed(stage *pbrpc.Stage) span.Set {
	spans := []span.Span{{Stop: stageReadyBelow.of(stage)}}
	for _, r := range stage.GetCompletedRanges() {
		spans = append(spans, span.Span{Start: r.GetStartBlock(), Stop: r.GetEndBlock()})
	}
	return span.Union(spans...)
}
