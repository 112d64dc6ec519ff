package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"lakefeed/catalog"
	"lakefeed/checkpoint"
)

// Commit is one atomic step of a table: rows, and the checkpoint they lead to.
type Commit struct {
	// Checkpoint gets its CommitID, its Schema and its load's Base here. With a
	// Load it goes to the load branch. Without one it goes to main, which
	// publishes the branch if the table was loading.
	Checkpoint checkpoint.Checkpoint
	// Definition is the source's description of the table.
	Definition string
	// Restart begins a load on an empty branch, in place of any earlier one.
	Restart bool
	// Truncate empties the table before Sets are added.
	Truncate bool
	// Sets are the stream's files, oldest first.
	Sets []FileSet
	// Chunks are a load's files. They go underneath all that the stream wrote.
	Chunks []FileSet
	// ResolveDeletes keeps equality deletes off main: they are turned into
	// position deletes, within about Memory bytes, as part of the commit.
	ResolveDeletes bool
	Memory         int
}

// Commit lands c exactly once, on top of the table's last commit and of any
// compaction since. It returns ErrFenced or a *TamperedError if the table has
// changed otherwise. After any other error the commit may or may not have
// landed, and the table must be opened again.
func (t *Table) Commit(ctx context.Context, c Commit) error {
	c.Checkpoint.CommitID = uuid.NewString()
	c.Checkpoint.Schema = checkpoint.SchemaID(c.Definition)
	c.ResolveDeletes = c.Checkpoint.Load == nil && (c.ResolveDeletes || t.layout.hasBinaryKey())
	err := t.swap(ctx, c.Checkpoint.CommitID, func(files iceio.IO) ([]table.Update, error) {
		return t.prepare(ctx, files, c)
	})
	if err == nil && c.ResolveDeletes {
		t.removeResolved(ctx, c.Sets)
	}
	return err
}

func (t *Table) prepare(ctx context.Context, files iceio.IO, c Commit) ([]table.Update, error) {
	// Each set takes a sequence number of its own and the snapshot the last of
	// them, so a transaction of many sets never has a snapshot of its middle.
	last := t.metadata.LastSequenceNumber()
	d := &draft{parent: t.head(), keep: true, sequence: last + int64(max(len(c.Sets), 1))}
	if c.Restart {
		d.parent = nil
		load := *c.Checkpoint.Load
		load.Base, c.Checkpoint.Load = d.sequence, &load
	}
	if c.Truncate {
		if err := d.removeAll(files); err != nil {
			return nil, err
		}
	}
	for _, chunk := range c.Chunks {
		d.add(c.Checkpoint.Load.Base, chunk.data)
	}
	for i, set := range c.Sets {
		d.add(last+1+int64(i), slices.Concat(set.data, set.deletes))
	}
	if c.ResolveDeletes {
		if err := t.resolve(ctx, files, d, c.Memory); err != nil {
			return nil, err
		}
	}
	d.summary = c.Checkpoint.Encode()
	snapshot, err := t.writeSnapshot(ctx, files, d)
	if err != nil {
		return nil, err
	}

	updates := append(t.schemaUpdates(c.Checkpoint.Load == nil), table.NewAddSnapshotUpdate(snapshot))
	properties := iceberg.Properties{}
	needed := []string{definitionPrefix + c.Checkpoint.Schema}
	if c.Checkpoint.Load != nil {
		updates = append(updates, t.moveBranch(loadBranch, snapshot))
		if t.history.Copy != nil {
			needed = append(needed, definitionPrefix+t.history.Copy.Schema)
		}
	} else {
		updates = append(updates, t.moveBranch(table.MainBranch, snapshot))
		if t.metadata.SnapshotByName(loadBranch) != nil {
			updates = append(updates, table.NewRemoveSnapshotRefUpdate(loadBranch))
		}
		properties = checkpoint.Copy{Checkpoint: c.Checkpoint, Sequence: snapshot.SequenceNumber}.Encode()
	}
	properties[needed[0]] = c.Definition
	var unneeded []string
	for key := range t.metadata.Properties() {
		if strings.HasPrefix(key, definitionPrefix) && !slices.Contains(needed, key) {
			unneeded = append(unneeded, key)
		}
	}
	if len(unneeded) > 0 {
		updates = append(updates, table.NewRemovePropertiesUpdate(unneeded))
	}
	return append(updates, table.NewSetPropertiesUpdate(properties)), nil
}

// moveBranch keeps the retention that a user has set on the branch.
func (t *Table) moveBranch(branch string, to *table.Snapshot) table.Update {
	var was table.SnapshotRef
	for name, ref := range t.metadata.Refs() {
		if name == branch {
			was = ref
		}
	}
	return table.NewSetSnapshotRefUpdate(branch, to.SnapshotID, table.BranchRef,
		orZero(was.MaxRefAgeMs), orZero(was.MaxSnapshotAgeMs), orZero(was.MinSnapshotsToKeep))
}

func orZero[T int | int64](p *T) T {
	if p == nil {
		return 0
	}
	return *p
}

// maxDoubts is how often a commit is tried while its outcome stays unknown.
const maxDoubts = 4

// swap is the compare-and-swap. prepare builds the updates on the metadata that
// the table holds, and they must move a branch to a checkpoint with the given id.
//
// Every attempt pins both branches, so of two attempts on one state at most one
// lands, however late. No file of a failed attempt is deleted here.
func (t *Table) swap(ctx context.Context, id string, prepare func(iceio.IO) ([]table.Update, error)) error {
	files := t.catalog.Files(ctx)
	landed := func(m table.Metadata) bool {
		h, err := historyOf(m)
		return err == nil && (commitID(h.Loading) == id || copyID(h) == id)
	}
	for doubts := 0; ; {
		before := t.metadata
		var after table.Metadata
		outcome := catalog.Unknown
		updates, err := prepare(files)
		if err == nil {
			after, outcome, err = t.catalog.Commit(ctx, t.name, catalog.Change{Requirements: t.pins(), Updates: updates, Landed: landed})
		}
		if outcome == catalog.Unknown {
			if doubts++; doubts == maxDoubts || ctx.Err() != nil {
				return err
			}
			if !errors.Is(err, fs.ErrNotExist) { // an expired parent needs only the reload
				select {
				case <-time.After(50 * time.Millisecond << (2 * doubts)):
				case <-ctx.Done():
				}
			}
			var loadErr error
			if after, loadErr = t.catalog.Load(ctx, t.name); loadErr != nil {
				continue
			}
		}
		if outcome == catalog.Landed || landed(after) {
			removeOldMetadata(files, before, after)
			return t.landed(after)
		}
		if err := t.rebase(after); err != nil {
			return err
		}
	}
}

// landed adopts the metadata in which our commit was found. If the reply was
// lost, other engines may have been there since.
func (t *Table) landed(m table.Metadata) error {
	if err := t.adopt(m); err != nil {
		return fmt.Errorf("after a commit: %w", err)
	}
	if reason := t.history.Tampered(); reason != "" && t.history.Loading == nil {
		return &TamperedError{reason}
	}
	return nil
}

// pins are the requirements that the table is as this process knows it. main is
// pinned for the load branch too: a snapshot with no parent escapes Iceberg's
// check of sequence numbers.
func (t *Table) pins() []table.Requirement {
	pins := []table.Requirement{
		table.AssertTableUUID(t.metadata.TableUUID()),
		table.AssertCurrentSchemaID(t.metadata.CurrentSchema().ID),
		table.AssertLastAssignedFieldID(t.metadata.LastColumnID()),
		table.AssertDefaultSpecID(t.metadata.DefaultPartitionSpec()),
	}
	for _, branch := range []string{table.MainBranch, loadBranch} {
		var id *int64
		if s := t.metadata.SnapshotByName(branch); s != nil {
			id = &s.SnapshotID
		}
		pins = append(pins, table.AssertRefSnapshotID(branch, id))
	}
	return pins
}

// removeOldMetadata deletes the metadata files that have left the table's log,
// as other writers do. One that stays behind is only an orphan.
func removeOldMetadata(files iceio.IO, before, after table.Metadata) {
	if !after.Properties().GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		return
	}
	kept := map[string]bool{}
	for f := range after.PreviousFiles() {
		kept[f.MetadataFile] = true
	}
	for f := range before.PreviousFiles() {
		if !kept[f.MetadataFile] {
			_ = files.Remove(f.MetadataFile)
		}
	}
}
