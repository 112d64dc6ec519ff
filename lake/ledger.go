package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go/table"

	"lakefeed/buffer"
	"lakefeed/catalog"
	"lakefeed/checkpoint"
)

const (
	// ledgerSnapshots is how much history a ledger keeps at least, and half of the most.
	ledgerSnapshots = 20
	ledgerMemory    = 4 << 20
)

// The ledger's columns.
const (
	ledgerTable = iota
	ledgerSourceTable
	ledgerPhase
	ledgerOffset
	ledgerCommitID
	ledgerSnapshotID
	ledgerSourceTime
	ledgerCause
	ledgerProblem
	ledgerFix
)

var ledgerSchema = &buffer.Schema{Key: []int{ledgerTable, ledgerSourceTable}, Columns: []buffer.Column{
	ledgerTable:       {Name: "table_name", Type: buffer.Type{Kind: buffer.String}},
	ledgerSourceTable: {Name: "source_table", Type: buffer.Type{Kind: buffer.String}},
	ledgerPhase:       {Name: "phase", Type: buffer.Type{Kind: buffer.String}},
	ledgerOffset:      {Name: "source_offset", Type: buffer.Type{Kind: buffer.String}},
	ledgerCommitID:    {Name: "commit_id", Type: buffer.Type{Kind: buffer.String}},
	ledgerSnapshotID:  {Name: "snapshot_id", Type: buffer.Type{Kind: buffer.Long}},
	ledgerSourceTime:  {Name: "source_time", Type: buffer.Type{Kind: buffer.TimestampTZ}},
	ledgerCause:       {Name: "parked_by", Type: buffer.Type{Kind: buffer.String}},
	ledgerProblem:     {Name: "problem", Type: buffer.Type{Kind: buffer.String}},
	ledgerFix:         {Name: "fix", Type: buffer.Type{Kind: buffer.String}},
}}

// LedgerName returns the name of a pipeline's ledger table.
func LedgerName(pipeline string) catalog.Name {
	return catalog.Name{Namespace: "lakefeed", Table: pipeline}
}

// Ledger is a pipeline's ledger table. It is for one goroutine.
type Ledger struct {
	// Stored is what the table held when it was opened. It is nil if the table
	// is missing, or has been edited and cannot be trusted.
	Stored *checkpoint.Ledger
	// Updated is when Stored was committed.
	Updated time.Time

	catalog *catalog.Catalog
	name    catalog.Name
	table   *Table // nil until it exists
}

// OpenLedger reads a pipeline's ledger. It creates nothing.
func OpenLedger(ctx context.Context, c *catalog.Catalog, pipeline string) (*Ledger, error) {
	l := &Ledger{catalog: c, name: LedgerName(pipeline)}
	err := l.read(ctx)
	if errors.Is(err, fs.ErrNotExist) { // the running pipeline has expired that snapshot meanwhile
		err = l.read(ctx)
	}
	if err != nil && !errors.Is(err, catalog.ErrNotFound) {
		return nil, fmt.Errorf("read the ledger %s: %w", l.name, err)
	}
	return l, nil
}

func (l *Ledger) read(ctx context.Context) error {
	t, err := Open(ctx, l.catalog, l.name)
	if err != nil {
		return err
	}
	if err := t.Bind(ledgerSchema); err != nil {
		return fmt.Errorf("that table is not a ledger: give the pipeline another name: %w", err)
	}
	l.table = t
	if t.history.Copy == nil || t.history.Tampered() != "" {
		return nil
	}
	v, err := t.inventoryOf(ctx, t.main)
	if err != nil {
		return err
	}
	c := t.history.Copy
	stored := &checkpoint.Ledger{Pipeline: c.Pipeline, Source: c.Source, Offset: c.Offset, SourceTime: c.SourceTime}
	for _, f := range v.data {
		err := t.readAll(ctx, f, t.layout, ledgerMemory, func(record *buffer.Record) error {
			for row := range record.Len() {
				stored.Entries = append(stored.Entries, decodeEntry(record, row))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	l.Stored, l.Updated = stored, time.UnixMilli(t.head().TimestampMs)
	return nil
}

func decodeEntry(r *buffer.Record, row int) checkpoint.Entry {
	text := func(column int) string { return string(r.Column(column).(*array.LargeBinary).Value(row)) }
	number := func(column int) int64 { return r.Column(column).(*array.Int64).Value(row) }
	e := checkpoint.Entry{
		Table: text(ledgerTable), SourceTable: text(ledgerSourceTable), Phase: checkpoint.Phase(text(ledgerPhase)),
		Offset: text(ledgerOffset), CommitID: text(ledgerCommitID), SnapshotID: number(ledgerSnapshotID),
		Cause: checkpoint.Cause(text(ledgerCause)), Problem: text(ledgerProblem), Fix: text(ledgerFix),
	}
	if r.Column(ledgerSourceTime).IsValid(row) {
		e.SourceTime = time.UnixMicro(number(ledgerSourceTime)).UTC()
	}
	return e
}

func encodeEntries(entries []checkpoint.Entry) *buffer.Record {
	b := buffer.NewBatch(ledgerSchema)
	for _, e := range entries {
		for column, text := range map[int]string{ledgerTable: e.Table, ledgerSourceTable: e.SourceTable, ledgerPhase: string(e.Phase),
			ledgerOffset: e.Offset, ledgerCommitID: e.CommitID, ledgerCause: string(e.Cause), ledgerProblem: e.Problem, ledgerFix: e.Fix} {
			if text == "" {
				b.Column(column).Null()
			} else {
				b.Column(column).Bytes([]byte(text))
			}
		}
		if e.SnapshotID == 0 {
			b.Column(ledgerSnapshotID).Null()
		} else {
			b.Column(ledgerSnapshotID).Int64(e.SnapshotID)
		}
		if e.SourceTime.IsZero() {
			b.Column(ledgerSourceTime).Null()
		} else {
			b.Column(ledgerSourceTime).Int64(e.SourceTime.UnixMicro())
		}
		b.End(buffer.Insert)
	}
	return b.Seal()
}

// TakenOver returns ErrFenced if the last commit was not made through this catalog.
func (l *Ledger) TakenOver() error {
	if l.Stored != nil && !strings.HasPrefix(copyID(l.table.history), l.catalog.Instance) {
		return fmt.Errorf("pipeline %s: %w", l.name.Table, ErrFenced)
	}
	return nil
}

// Current returns ErrFenced if another process has committed since the ledger was opened.
func (l *Ledger) Current(ctx context.Context) error {
	now, err := Open(ctx, l.catalog, l.name)
	if errors.Is(err, catalog.ErrNotFound) {
		return nil
	}
	was := ""
	if l.table != nil {
		was = copyID(l.table.history)
	}
	if err != nil || copyID(now.history) == was {
		return err
	}
	return now.overtaken(now.history)
}

// Commit replaces the ledger's rows. It returns ErrFenced if another process
// has committed since this one opened the ledger.
func (l *Ledger) Commit(ctx context.Context, ledger checkpoint.Ledger) error {
	if l.table == nil {
		t, err := Create(ctx, l.catalog, l.name, ledgerSchema)
		if err != nil {
			return err
		}
		l.table = t
	}
	id := l.table.newCommitID()
	return l.commit(ctx, ledger, id, func(m table.Metadata, _ []int64) bool { return hasCheckpoint(id)(m) })
}

// Repoint names other snapshots of tables, in place of expired ones with the
// same rows. It keeps the commit id, so a running pipeline is not fenced, and
// only made to look at its tables again.
func (l *Ledger) Repoint(ctx context.Context, snapshot func(checkpoint.Entry) int64) error {
	ledger := *l.Stored
	ledger.Entries = slices.Clone(ledger.Entries)
	for i, e := range ledger.Entries {
		ledger.Entries[i].SnapshotID = snapshot(e)
	}
	return l.commit(ctx, ledger, copyID(l.table.history), hasAnySnapshot, newPurge())
}

func hasAnySnapshot(m table.Metadata, ids []int64) bool {
	return slices.ContainsFunc(ids, func(id int64) bool { return m.SnapshotByID(id) != nil })
}

func (l *Ledger) commit(ctx context.Context, ledger checkpoint.Ledger, id string, landed func(table.Metadata, []int64) bool, also ...table.Update) error {
	t := l.table
	w := t.Format().NewWriter(ctx, ledgerMemory)
	defer w.Abort()
	if err := w.AddAll(encodeEntries(ledger.Entries)); err != nil {
		return err
	}
	set, err := w.Close()
	if err != nil {
		return err
	}

	c := checkpoint.Checkpoint{Pipeline: ledger.Pipeline, Source: ledger.Source, Offset: ledger.Offset, SourceTime: ledger.SourceTime, CommitID: id}
	var tried []int64
	var expired []table.Snapshot
	var removable bool
	err = t.swap(ctx, attempt{commitID: id, landed: func(m table.Metadata) bool { return landed(m, tried) }, prepare: func() ([]table.Update, error) {
		d := &draft{parent: t.main, fresh: true, sequence: t.lastSequence + 1, summary: c.Encode()}
		d.add(d.sequence, set.data)
		snapshot, err := t.writeSnapshot(ctx, d)
		if err != nil {
			return nil, err
		}
		tried, expired = append(tried, snapshot.SnapshotID), nil
		updates := []table.Update{table.NewAddSnapshotUpdate(snapshot), t.moveBranch(table.MainBranch, snapshot),
			table.NewSetPropertiesUpdate(checkpoint.Copy{Checkpoint: c, Sequence: d.sequence}.Encode())}
		if updates = append(updates, also...); d.sequence%ledgerSnapshots != 0 {
			return updates, nil
		}
		metadata, err := l.catalog.Load(ctx, l.name)
		if err != nil {
			return nil, err
		}
		expired, removable = oldSnapshots(metadata)
		for _, s := range expired {
			updates = append(updates, table.NewRemoveSnapshotsUpdate([]int64{s.SnapshotID}, false))
		}
		return updates, nil
	}})
	if err == nil && removable {
		t.removeWhole(ctx, expired)
	}
	return err
}

// oldSnapshots returns the ledger's snapshots that are due to expire. Ours share
// no files, so theirs are removable unless another engine has built on one.
func oldSnapshots(m table.Metadata) (old []table.Snapshot, removable bool) {
	named := map[int64]bool{}
	for _, ref := range m.Refs() {
		named[ref.SnapshotID] = true
	}
	removable = true
	snapshots := m.Snapshots()
	for i, s := range snapshots {
		removable = removable && isOurs(&s)
		if i <= len(snapshots)-ledgerSnapshots && !named[s.SnapshotID] {
			old = append(old, s)
		}
	}
	return old, removable
}

// removeWhole deletes all files of expired snapshots. One that stays behind is
// only an orphan.
func (t *Table) removeWhole(ctx context.Context, expired []table.Snapshot) {
	var g garbage
	for _, s := range expired {
		if t.collect(ctx, &g, s.ManifestList, nil) != nil {
			return
		}
	}
	_, _ = t.removeGarbage(ctx, &g)
}
