package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

const maxLanes = 64

var compressions = map[string]segmentv1.Compression{
	"none": segmentv1.Compression_COMPRESSION_UNSPECIFIED,
	"zstd": segmentv1.Compression_COMPRESSION_ZSTD,
}

// datasetFlags name the dataset that a module fills.
type datasetFlags struct {
	schema         string
	allowAdditions bool
	policy         policyFlags
}

func (f *datasetFlags) register(flags *pflag.FlagSet) {
	registerSchema(flags, &f.schema)
	flags.BoolVar(&f.allowAdditions, "allow-additions", false, "take on a new version of the module under which the rows loaded so far can stay")
	f.policy.register(flags)
}

func registerSchema(flags *pflag.FlagSet, schema *string) {
	flags.StringVar(schema, "schema", "", "the PostgreSQL schema or ClickHouse database (default: the DSN's)")
}

// runFlags are all that an extractor takes, wherever its loader is.
type runFlags struct {
	source  sourceFlags
	dataset datasetFlags

	shard      shardFlag
	lanes      int
	finalOnly  bool
	undoBuffer int
	skipCheck  bool
	history    uint64

	spoolDir      string
	spoolSize     byteSize
	spoolIdle     time.Duration
	compression   string
	writeDuration time.Duration
	writeSize     byteSize
}

func (f *runFlags) register(flags *pflag.FlagSet) {
	f.source.register(flags)
	f.dataset.register(flags)
	f.registerOwn(flags)
}

func (f *runFlags) registerOwn(flags *pflag.FlagSet) {
	f.spoolSize, f.writeSize = 8<<30, 512<<20
	f.history = span.Open
	flags.Func("history-start", "where the dataset's history starts, if below -s: anything missing from that `block` on is a gap", func(text string) (err error) {
		f.history, err = strconv.ParseUint(text, 10, 61)
		return err
	})
	flags.Var(&f.shard, "shard", "load only part I, counted from 0, of the N parts of -s to -t")
	flags.IntVar(&f.lanes, "lanes", 1, "load -s to -t as this many parts at once, each with its own stream and database connection")
	flags.BoolVar(&f.finalOnly, "final-blocks-only", false, "follow the last final block, not the head, so that there is no reorg")
	flags.IntVar(&f.undoBuffer, "undo-buffer-size", 0, "load a block once this many `blocks` follow it, or it is final, so that shallower reorgs never reach the database")
	flags.BoolVar(&f.skipCheck, "skip-row-check", false, "start even if the tables lack the last rows that the ledger claims")
	flags.StringVar(&f.spoolDir, "spool-dir", "./localdata/spool", "`folder` for segments on their way, with a sub-folder for each schema and shard")
	flags.Var(&f.spoolSize, "spool-max-size", "disk budget, at which the stream waits")
	flags.DurationVar(&f.spoolIdle, "spool-max-idle", 10*time.Second, "longest that a block waits in an unsealed segment; 0 is no limit")
	flags.StringVar(&f.compression, "spool-compression", "none", "how segments are stored and sent: none or zstd")
	flags.DurationVar(&f.writeDuration, "db-write-target-duration", 3*time.Second, "how long one commit should take")
	flags.Var(&f.writeSize, "db-write-max-size", "most rows in one commit, in bytes")
}

func (f *runFlags) check() error {
	if _, ok := compressions[f.compression]; !ok {
		return fmt.Errorf("--spool-compression is %q: use none or zstd", f.compression)
	}
	if f.lanes < 1 || f.lanes > maxLanes {
		return fmt.Errorf("--lanes must be from 1 to %d", maxLanes)
	}
	if f.lanes > 1 && f.source.blocks.FromHead() {
		return errors.New("--lanes needs an absolute -s, so that every restart cuts the same range")
	}
	if f.undoBuffer < 0 {
		return errors.New("--undo-buffer-size must be at least 0")
	}
	if f.writeDuration <= 0 || f.spoolIdle < 0 {
		return errors.New("--db-write-target-duration must be above 0, and --spool-max-idle at least 0")
	}
	return nil
}

func (f *runFlags) config(a *app, src *kinds.Source, conn *loaderConn) (extractor.Config, error) {
	part, err := f.shard.cut(src.Asked, f.source.blocks)
	if err != nil {
		return extractor.Config{}, err
	}
	// Files cost nothing to read again, but a provider's blocks are paid for, and other shards have their own.
	reloadable := src.Available
	if !src.Noted || f.shard.count > 0 {
		reloadable = reloadable.Within(part)
	}
	return extractor.Config{
		Prepare:        src.Prepare,
		Reloadable:     reloadable,
		Noted:          src.Noted,
		Source:         src.Source,
		Module:         src.Module,
		Loader:         loaderv1.NewLoaderServiceClient(conn),
		Schema:         f.dataset.schema,
		Blocks:         src.Available.Within(part),
		Lowest:         new(min(src.Asked.Start, f.history)),
		Part:           f.shard.count > 0,
		ResumeTail:     f.source.blocks.FromHead(),
		FinalOnly:      f.finalOnly,
		UndoBuffer:     f.undoBuffer,
		AllowAdditions: f.dataset.allowAdditions,
		SkipRowCheck:   f.skipCheck,
		Constraints:    f.dataset.policy.changes(),
		Lanes:          f.lanes,
		Spool: extractor.SpoolConfig{
			Dir:         filepath.Join(f.spoolDir, f.spoolName(conn)),
			MaxSize:     int64(f.spoolSize),
			Compression: compressions[f.compression],
			MaxIdle:     f.spoolIdle,
		},
		Workers:        f.source.decodeWorkers(),
		WriteDuration:  f.writeDuration,
		MaxSegmentSize: int64(f.writeSize),
		Log:            a.log,
	}, nil
}

// spoolName lets several datasets and shards share one --spool-dir.
func (f *runFlags) spoolName(conn *loaderConn) string {
	name, schema := "default", f.dataset.schema
	if conn.database != nil {
		schema = cmp.Or(schema, conn.database.DefaultSchema())
	}
	if schema != "" {
		name = "schema-" + url.QueryEscape(schema)
	}
	if f.shard.count > 0 {
		name += fmt.Sprintf(",shard-%d-of-%d", f.shard.index, f.shard.count)
	}
	return name
}
