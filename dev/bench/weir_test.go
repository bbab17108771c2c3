package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
)

func (a *arena) extract(chain *scripted.Server, loader *harness.Loader, flags ...string) *harness.Process {
	return harness.Start(a.t, append([]string{"extractor", a.pkg, "-e", chain.Endpoint(), "--loader", loader.Addr}, flags...)...)
}

func (a *arena) toTheEnd(flags ...string) []string {
	return append([]string{"-t", fmt.Sprint(a.first + a.blocks())}, flags...)
}

// sink is `weir sink`, from its start to its exit.
func (a *arena) sink(name string, flags ...string) contender {
	return contender{name: name, load: func(dsn string, start func()) clientCPU {
		chain := a.replay(a.blocks(), 0)
		defer chain.Stop()
		start()
		return clientCPU{client: cpuOf(harness.Start(a.t, append([]string{"sink", a.pkg, "-e", chain.Endpoint(), "--dsn", dsn}, a.toTheEnd(flags...)...)...))}
	}}
}

// drain is an extractor and a loader, with every block in the spool before the clock starts.
func (a *arena) drain() contender {
	return contender{name: "Weir, draining a full spool", load: func(dsn string, start func()) clientCPU {
		chain, loader := a.replay(a.blocks(), 0), harness.StartLoader(a.t, dsn)
		defer chain.Stop()
		extractor, _ := a.fillSpool(chain, loader, a.blocks(), a.toTheEnd()...)
		start()
		return finish(extractor.Again(), loader)
	}}
}

func finish(extractor *harness.Process, loader *harness.Loader) clientCPU {
	extractor.Succeeds()
	loader.Kill()
	return clientCPU{client: cpuOf(extractor), loader: cpuOf(loader.Process)}
}

// fillSpool has an extractor seal so many blocks while its loader is down. It returns it stopped, with
// the loader back, and how long that took.
func (a *arena) fillSpool(chain *scripted.Server, loader *harness.Loader, blocks uint64, flags ...string) (*harness.Process, time.Duration) {
	release := chain.StallAt(0)
	extractor := a.extract(chain, loader, append(flags, "--log-level", "debug")...)
	extractor.Logs("streaming")
	loader.Kill()
	began := time.Now()
	release()
	extractor.Logs(fmt.Sprintf(`"next_block":%d`, blocks))
	took := time.Since(began)
	extractor.Signal(syscall.SIGINT)
	extractor.Wait()
	loader.Restart()
	return extractor, took
}

func spoolOf(extractor *harness.Process) (segments int, size int64) {
	paths, _ := filepath.Glob(filepath.Join(extractor.Dir(), "localdata", "spool", "*", "*.weirseg"))
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return len(paths), size
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMemory is the most that a running process has had resident, in MiB.
func (a *arena) peakMemory(p *harness.Process) string {
	peak := residentPeak(p)
	require.NotZero(a.t, peak)
	return fmt.Sprint(peak >> 20)
}

// residentPeak is in bytes, and 0 once the process has ended.
func residentPeak(p *harness.Process) (peak uint64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if found := highWaterMark.FindSubmatch(status); found != nil {
		peak, _ = strconv.ParseUint(string(found[1]), 10, 64)
	}
	return peak << 10
}
