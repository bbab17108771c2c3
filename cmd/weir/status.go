package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

func newStatusCommand(a *app) *cobra.Command {
	var either eitherLoaderFlags
	var schema string
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show each dataset, the blocks and rows that it holds, its gaps and its lag",
		Example: "  weir status --loader " + defaultListen,
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			conn, err := either.connect(cmd.Context(), a)
			if err != nil {
				return err
			}
			defer conn.Close()
			req := loaderv1.StatusRequest{CountRows: true}
			if schema != "" {
				req.Schema = &schema
			}
			resp, err := loaderv1.NewLoaderServiceClient(conn).Status(cmd.Context(), &req)
			if err != nil {
				return plainly(err)
			}
			if asJSON {
				return printStatusJSON(cmd.OutOrStdout(), resp.GetDatasets())
			}
			return printStatus(cmd.OutOrStdout(), resp.GetDatasets())
		},
	}
	either.register(cmd.Flags())
	cmd.Flags().StringVar(&schema, "schema", "", "show only this PostgreSQL schema or ClickHouse database")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, in which every stop is exclusive")
	return cmd
}

func describeModule(m *loaderv1.Module) string {
	text := m.GetPackage() + " " + m.GetName()
	if chain := chainOf(m); chain != "" {
		text += " on " + chain
	}
	return text
}

// chainOf is the chain's name as the user gave it, or else as the endpoint did.
func chainOf(m *loaderv1.Module) string {
	return cmp.Or(append([]string{m.GetChain()}, m.GetServedChain()...)...)
}

func printStatus(out io.Writer, datasets []*loaderv1.Dataset) error {
	var text strings.Builder
	if len(datasets) == 0 {
		text.WriteString("No datasets.\n")
	}
	for _, d := range datasets {
		fmt.Fprintf(&text, "%s: %s\n", d.GetSchema(), describeModule(d.GetModule()))
		if why := d.GetLimits().GetInOrder(); why != "" {
			fmt.Fprintf(&text, "  applied in block order, because %s\n", why)
		}
		if why := ledger.FromProto(d).Limits.WhyFinal(); why != "" {
			fmt.Fprintf(&text, "  takes final blocks only, because %s\n", why)
		}
		if err := ledger.FromProto(d).CheckDoubt(); err != nil {
			fmt.Fprintf(&text, "  stopped: %v\n", err)
		}
		held, gaps := span.SetFromProto(d.GetHeld()), span.SetFromProto(d.GetGaps())
		for _, s := range held {
			if len(gaps) > 0 && gaps[0].Stop == s.Start {
				fmt.Fprintf(&text, "  gap      %-21s %s\n", gaps[0], countOf(gaps[0].Len(), "block"))
				gaps = gaps[1:]
			}
			fmt.Fprintf(&text, "  held     %-21s %s\n", s, countOf(s.Len(), "block"))
		}
		if len(held) == 0 {
			text.WriteString("  no blocks yet\n")
		}
		for _, r := range ledger.FromProto(d).Ranges {
			if r.Intent != nil {
				fmt.Fprintf(&text, "  begun    %-21s half written, as %s\n", r.Intended(), r.Intent.ID)
			}
			if !r.Finished() {
				fmt.Fprintf(&text, "  claimed  %-21s by %s%s\n", r.Pending(), r.Owner, map[bool]string{true: ", last seen at the head"}[r.Live])
			}
		}
		for _, s := range ledger.FromProto(d).Adopted() {
			fmt.Fprintf(&text, "  adopted  %-21s from `substreams sink`, and taken on trust\n", s)
		}
		for _, v := range versionsOf(d) {
			fmt.Fprintf(&text, "  version  %-21s %s\n", v.Span, cmp.Or(strings.TrimSpace(fmt.Sprintf("%.8s %s", v.ModuleHash, v.Package)), "not recorded"))
		}
		if d.Rows != nil {
			fmt.Fprintf(&text, "  rows     %s\n", count(d.GetRows()))
		}
		if last := lastBlockTime(d); last != nil {
			fmt.Fprintf(&text, "  last     %s  %s\n", last.Format(time.RFC3339), humanize.RelTime(*last, time.Now(), "behind", "ahead"))
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// claimStatus is an unfinished range. It has no stop if it follows the head.
type claimStatus struct {
	Next  uint64  `json:"next"`
	Stop  *uint64 `json:"stop"`
	Owner string  `json:"owner"`
	Live  bool    `json:"live"`
}

func claimsOf(d *loaderv1.Dataset) []claimStatus {
	claims := []claimStatus{}
	for _, r := range ledger.FromProto(d).Ranges {
		if !r.Finished() {
			claim := claimStatus{Next: r.Next, Owner: r.Owner, Live: r.Live}
			if !r.IsOpen() {
				claim.Stop = &r.Stop
			}
			claims = append(claims, claim)
		}
	}
	return claims
}

// versionStatus is consecutive blocks that one version wrote. The first release did not record which.
type versionStatus struct {
	span.Span
	Package    string `json:"package"`
	ModuleHash string `json:"module_hash"`
}

func versionsOf(d *loaderv1.Dataset) []versionStatus {
	l, versions := ledger.FromProto(d), []versionStatus{}
	previous := -1
	for _, s := range l.Stretches(l.Held()) {
		if last := len(versions) - 1; s.Version == previous && versions[last].Stop == s.Start {
			versions[last].Stop = s.Stop
			continue
		}
		v := versionStatus{Span: s.Span}
		if previous = s.Version; s.Version > 0 {
			v.Package, v.ModuleHash = l.Versions[s.Version-1].Package, l.Versions[s.Version-1].Hash
		}
		versions = append(versions, v)
	}
	return versions
}

// lastBlockTime is that of the highest block loaded, if the ledger knows it.
func lastBlockTime(d *loaderv1.Dataset) *time.Time {
	var millis int64
	for _, r := range d.GetRanges() {
		millis = max(millis, r.GetLastBlockTime())
	}
	if millis == 0 {
		return nil
	}
	return new(time.UnixMilli(millis).UTC())
}

func printStatusJSON(out io.Writer, datasets []*loaderv1.Dataset) error {
	type datasetStatus struct {
		Schema      string        `json:"schema"`
		Package     string        `json:"package"`
		Module      string        `json:"module"`
		ModuleHash  string        `json:"module_hash"`
		Chain       string        `json:"chain"`
		LowestBlock *uint64       `json:"lowest_block"`
		Ranges      span.Set      `json:"ranges"`
		Gaps        span.Set      `json:"gaps"`
		Claims      []claimStatus `json:"claims"`
		Limits      ledger.Limits `json:"limits"`
		Doubt       *ledger.Doubt `json:"doubt,omitempty"`
		Adopted     span.Set      `json:"adopted,omitempty"`

		Versions      []versionStatus `json:"versions"`
		Rows          *uint64         `json:"rows"`
		LastBlockTime *time.Time      `json:"last_block_time"`
		LagSeconds    *int64          `json:"lag_seconds"`
	}
	statuses := make([]datasetStatus, len(datasets))
	for i, d := range datasets {
		m := d.GetModule()
		statuses[i] = datasetStatus{
			Schema: d.GetSchema(), Package: m.GetPackage(), Module: m.GetName(), ModuleHash: m.GetHash(), Chain: chainOf(m),
			LowestBlock: d.LowestBlock,
			Ranges:      append(span.Set{}, span.SetFromProto(d.GetHeld())...),
			Gaps:        append(span.Set{}, span.SetFromProto(d.GetGaps())...),
			Claims:      claimsOf(d),
			Limits:      ledger.FromProto(d).Limits,
			Doubt:       ledger.FromProto(d).Doubt,
			Adopted:     ledger.FromProto(d).Adopted(),

			Versions: versionsOf(d), Rows: d.Rows, LastBlockTime: lastBlockTime(d),
		}
		if last := lastBlockTime(d); last != nil {
			statuses[i].LagSeconds = new(int64(time.Since(*last).Seconds()))
		}
	}
	return printJSON(out, map[string]any{"datasets": statuses})
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
