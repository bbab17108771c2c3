package main

import (
	"bytes"
	"encoding/json"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
)

func TestProgressIsLoggedOffATerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		var progress atomic.Pointer[extractor.Progress]
		a := &app{stderr: &console{out: &log}}
		a.log = a.newLogger()
		progress.Store(&extractor.Progress{Left: span.Open, SpoolBudget: 100})
		stop := a.watchProgress(func() extractor.Progress { return *progress.Load() })
		defer stop()
		nextLine := func() string {
			time.Sleep(logInterval)
			synctest.Wait()
			var fields map[string]any
			require.NoError(t, json.Unmarshal(log.Next(log.Len()), &fields))
			delete(fields, "time")
			delete(fields, "level")
			delete(fields, "msg")
			line, err := json.Marshal(fields)
			require.NoError(t, err)
			return string(line)
		}

		a.provider.Store(&stream.Progress{Done: 10, Total: 40, Jobs: 3, Handoff: 10_000})
		assert.JSONEq(t, `{"live": false, "blocks_per_second": 0, "rows_per_second": 0, "rows": 0, "spool_bytes": 0, "spool_budget": 100,
			"provider_done": 10, "provider_total": 40, "provider_jobs": 3}`, nextLine())

		a.provider.Store(&stream.Progress{Done: 40, Total: 40, Handoff: 10_000})
		progress.Store(&extractor.Progress{Block: 3999, Streamed: 1500, Left: span.Open, Rows: 30, SpoolBytes: 7, SpoolBudget: 100})
		assert.JSONEq(t, `{"block": 3999, "live": false, "blocks_per_second": 100, "rows_per_second": 2, "rows": 30,
			"blocks_left": 6000, "time_left": "1m0s", "spool_bytes": 7, "spool_budget": 100}`, nextLine())
	})
}

func TestRatesFollowTheRecentPast(t *testing.T) {
	var m meter
	var r reading
	now, p := time.Unix(0, 0), extractor.Progress{Left: 500}
	for _, perSecond := range []uint64{1000, 10, 0} {
		for range 30 {
			now, p.Streamed = now.Add(time.Second), p.Streamed+perSecond
			r = m.read(now, p, nil)
		}
		assert.InDelta(t, perSecond, r.blockRate, 0)
		assert.Equal(t, map[uint64]time.Duration{1000: time.Second, 10: 50 * time.Second}[perSecond], r.timeLeft)
	}
	assert.Len(t, m.samples, 21)
}
