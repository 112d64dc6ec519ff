// Package status reports a pipeline's progress from the lake alone.
package status

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"lakefeed/catalog"
	"lakefeed/checkpoint"
	"lakefeed/lake"
)

// missing is the phase of a table that the ledger names and the lake lacks.
const missing checkpoint.Phase = "missing"

// Status is what `status --json` prints. Its keys are a promise.
type Status struct {
	Pipeline string `json:"pipeline"`
	Source   string `json:"source"`
	// Offset is the position that every table has reached.
	Offset string `json:"offset"`
	// SourceTime is the source's clock there.
	SourceTime time.Time `json:"source_time,omitzero"`
	// Window is nil if the source could not be asked.
	Window *Window `json:"recovery_window,omitempty"`
	// UpdatedAt is when the ledger was last committed.
	UpdatedAt time.Time `json:"updated_at"`
	Tables    []Table   `json:"tables"`
}

// Table is one mirror table.
type Table struct {
	Name        string           `json:"name"`
	SourceTable string           `json:"source_table"`
	Phase       checkpoint.Phase `json:"phase"`
	Offset      string           `json:"offset"`
	SourceTime  time.Time        `json:"source_time,omitzero"`
	// LagSeconds is how far SourceTime was behind when the ledger was committed.
	LagSeconds float64 `json:"lag_seconds"`
	// SnapshotID is text because JSON readers round 64-bit numbers.
	SnapshotID   int64 `json:"snapshot_id,string,omitempty"`
	DataRows     int64 `json:"data_rows"`
	DeleteRows   int64 `json:"delete_rows"`
	DataFiles    int64 `json:"data_files"`
	DeleteFiles  int64 `json:"delete_files"`
	NulledValues int64 `json:"nulled_values"`
	// Exact says that main equals the source table at its snapshot's offset.
	Exact bool  `json:"exact"`
	Load  *Load `json:"load,omitempty"`
	// Problem and Fix say why a table is parked or dropped.
	Problem string `json:"problem,omitempty"`
	Fix     string `json:"fix,omitempty"`
}

// Load is the progress of a table that is loading.
type Load struct {
	Chunks int64 `json:"chunks"`
	Rows   int64 `json:"rows"`
	// EstimatedRows is zero if the source has no estimate.
	EstimatedRows int64 `json:"estimated_rows"`
}

// Read returns a pipeline's status.
func Read(ctx context.Context, c *catalog.Catalog, pipeline string) (*Status, error) {
	ledger, err := lake.OpenLedger(ctx, c, pipeline)
	if err != nil {
		return nil, err
	}
	if ledger.Stored == nil {
		return nil, fmt.Errorf("this lake has no ledger of a pipeline named %q: run it first, or check name", pipeline)
	}
	s := new(Of(*ledger.Stored, ledger.Updated))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(8)
	for i, e := range ledger.Stored.Entries {
		g.Go(func() error {
			return s.Tables[i].read(ctx, c, e)
		})
	}
	return s, g.Wait()
}

// Of returns what a ledger that was committed at a time says, a table for each entry.
func Of(ledger checkpoint.Ledger, updated time.Time) Status {
	s := Status{Pipeline: ledger.Pipeline, Source: ledger.Source, Offset: ledger.Offset, SourceTime: ledger.SourceTime.UTC(),
		UpdatedAt: updated.UTC(), Tables: make([]Table, len(ledger.Entries))}
	for i, e := range ledger.Entries {
		s.Tables[i] = Table{Name: e.Table, SourceTable: e.SourceTable, Phase: e.Phase, Offset: e.Offset, SourceTime: e.SourceTime.UTC(), Problem: e.Problem, Fix: e.Fix}
		if e.CommitID != "" {
			s.Tables[i].LagSeconds = max(updated.Sub(e.SourceTime), 0).Round(time.Millisecond).Seconds()
		}
	}
	return s
}

func (out *Table) read(ctx context.Context, c *catalog.Catalog, e checkpoint.Entry) error {
	if e.CommitID == "" {
		return nil // parked before its first load
	}
	namespace, name, _ := strings.Cut(e.Table, ".")
	t, err := lake.Open(ctx, c, catalog.Name{Namespace: namespace, Table: name})
	if errors.Is(err, catalog.ErrNotFound) || err == nil && t.History().Latest() == nil {
		out.Phase = missing
		return nil
	}
	if err == nil {
		out.Fill(t, e)
	}
	return err
}

// Fill adds what the lake table, which has a checkpoint, says of itself.
func (out *Table) Fill(t *lake.Table, e checkpoint.Entry) {
	history, stats := t.History(), t.Stats()
	latest := history.Latest()
	out.SnapshotID, out.NulledValues = stats.SnapshotID, latest.Nulled
	out.Exact = history.Copy != nil && history.Copy.Exact && history.Tampered() == ""
	out.DataRows, out.DeleteRows, out.DataFiles, out.DeleteFiles = stats.DataRows, stats.DeleteRows, stats.DataFiles, stats.DeleteFiles
	if e.Phase == checkpoint.Parked || e.Phase == checkpoint.Dropped {
		return
	}
	if latest.CommitID != e.CommitID { // the table is the authority, and is ahead
		out.Phase, out.Offset, out.SourceTime = checkpoint.Streaming, latest.Offset, latest.SourceTime
	}
	if load := latest.Load; load != nil {
		out.Phase, out.Load = checkpoint.Loading, &Load{Chunks: load.Chunks, Rows: load.Rows, EstimatedRows: load.Estimate}
	}
}
