package main

import (
	"strconv"

	"github.com/spf13/pflag"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
)

// policyFlags change which constraints a dataset gets. The dataset remembers
// them, so a flag that is not given leaves its setting as it is.
type policyFlags struct {
	when                    string
	primaryKeys, unique     []string
	foreignKeys, blockIndex optionalBool
}

func (f *policyFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.when, "apply-constraints", "", "`when` keys and foreign keys are built: auto (at the head, with no gap behind it), manual or always (default: the dataset's, at first auto)")
	flags.StringSliceVar(&f.primaryKeys, "disable-primary-keys", nil, "leave out the primary keys of these `tables`, or of all")
	flags.StringSliceVar(&f.unique, "disable-unique-constraints", nil, "leave out the unique constraints of these `tables`, or of all")
	flags.VarPF(&f.foreignKeys, "disable-foreign-keys", "", "leave out the foreign keys").NoOptDefVal = "true"
	flags.VarPF(&f.blockIndex, "disable-block-number-index", "", "leave out the index on each table's block number, without which an undo scans the table").NoOptDefVal = "true"
}

func (f *policyFlags) changes() *loaderv1.ConstraintPolicy {
	changes := &loaderv1.ConstraintPolicy{DisableForeignKeys: f.foreignKeys.value, DisableBlockNumberIndex: f.blockIndex.value}
	if f.when != "" {
		changes.ApplyConstraints = &f.when
	}
	if f.primaryKeys != nil {
		changes.DisablePrimaryKeys = &loaderv1.ConstraintPolicy_Tables{Names: f.primaryKeys}
	}
	if f.unique != nil {
		changes.DisableUniqueConstraints = &loaderv1.ConstraintPolicy_Tables{Names: f.unique}
	}
	return changes
}

// optionalBool is a switch that tells false from not given.
type optionalBool struct{ value *bool }

func (b *optionalBool) Type() string     { return "bool" }
func (b *optionalBool) String() string   { return strconv.FormatBool(b.value != nil && *b.value) }
func (b *optionalBool) IsBoolFlag() bool { return true }

func (b *optionalBool) Set(text string) error {
	value, err := strconv.ParseBool(text)
	b.value = &value
	return err
}

// effortFlags say how much of the database a constraint pass may use.
type effortFlags struct {
	parallelism int
	workMem     byteSize
}

func (f *effortFlags) register(flags *pflag.FlagSet) {
	f.registerParallelism(flags)
	flags.Var(&f.workMem, "constraints-work-mem", "maintenance_work_mem for each statement of a pass (default: the loader's, or else the server's)")
}

func (f *effortFlags) registerParallelism(flags *pflag.FlagSet) {
	flags.IntVar(&f.parallelism, "constraints-parallelism", 0, "tables that a pass works on at once, each with a connection of its own (default: the loader's, or else 1)")
}

func (f *effortFlags) value() db.Effort {
	return db.Effort{Parallelism: f.parallelism, WorkMem: uint64(f.workMem)}
}

func (f *effortFlags) check() error {
	_, err := f.value().With(0, 0)
	return err
}
