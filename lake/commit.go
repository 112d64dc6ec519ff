package lake

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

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
	// KeepMain publishes a load, which has no deletes, beside main's rows and not
	// in their place.
	KeepMain bool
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
// compaction since. It returns ErrFenced, ErrMoved or a *TamperedError if the
// table has changed otherwise. After any other error the commit may or may not
// have landed, and the table must be opened again.
func (t *Table) Commit(ctx context.Context, c Commit) error {
	c.Checkpoint.CommitID = t.newCommitID()
	c.Checkpoint.Schema = checkpoint.SchemaID(c.Definition)
	c.ResolveDeletes = c.Checkpoint.Load == nil && (c.ResolveDeletes || t.layout.hasBinaryKey())
	err := t.swap(ctx, attempt{func() ([]table.Update, error) { return t.prepare(ctx, c) }, hasCheckpoint(c.Checkpoint.CommitID), c.Checkpoint.CommitID})
	if err == nil && c.ResolveDeletes {
		for _, set := range c.Sets {
			t.discard(ctx, set.deletes) // no snapshot has ever named them
		}
	}
	return err
}

// discard deletes files that were never committed. One that stays behind is
// only an orphan.
func (t *Table) discard(ctx context.Context, files []iceberg.DataFile) {
	for _, f := range files {
		_ = t.catalog.Remove(ctx, f.FilePath())
	}
}

func (t *Table) prepare(ctx context.Context, c Commit) ([]table.Update, error) {
	for _, set := range slices.Concat(c.Sets, c.Chunks) {
		if time.Since(set.begun) > longestUncommitted {
			return nil, fmt.Errorf("%w: files for %s have waited over %s for their commit, and may be taken for orphans", ErrMoved, t.name, longestUncommitted)
		}
	}
	// Each set takes a sequence number of its own and the snapshot the last of
	// them, so a transaction of many sets never has a snapshot of its middle.
	d := &draft{parent: t.head(), truncate: c.Truncate, sequence: t.lastSequence + int64(max(len(c.Sets), 1))}
	if c.Restart {
		d.parent = nil
		load := *c.Checkpoint.Load
		load.Base, c.Checkpoint.Load = d.sequence, &load
	}
	for _, chunk := range c.Chunks {
		d.add(c.Checkpoint.Load.Base, chunk.data)
	}
	for i, set := range c.Sets {
		d.add(t.lastSequence+1+int64(i), slices.Concat(set.data, set.deletes))
	}
	if c.ResolveDeletes {
		if err := t.resolveDraft(ctx, d, c.Memory); err != nil {
			return nil, err
		}
	}
	d.summary = c.Checkpoint.Encode()
	var forget []table.Update
	if c.KeepMain && c.Checkpoint.Load == nil && t.history.Loading != nil && t.main != nil {
		var err error
		if forget, err = t.adoptBranch(ctx, d); err != nil {
			return nil, err
		}
	}
	snapshot, err := t.writeSnapshot(ctx, d)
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
		if t.branch != nil {
			updates = append(updates, table.NewRemoveSnapshotRefUpdate(loadBranch))
		}
		updates = append(updates, forget...)
		properties = checkpoint.Copy{Checkpoint: c.Checkpoint, Sequence: snapshot.SequenceNumber}.Encode()
	}
	properties[needed[0]] = c.Definition
	var unneeded []string
	for key := range t.properties {
		outdated := c.Checkpoint.Load == nil && checkpoint.Optional(key) && properties[key] == ""
		if outdated || strings.HasPrefix(key, definitionPrefix) && !slices.Contains(needed, key) {
			unneeded = append(unneeded, key)
		}
	}
	if len(unneeded) > 0 {
		updates = append(updates, table.NewRemovePropertiesUpdate(unneeded))
	}
	return append(updates, table.NewSetPropertiesUpdate(properties)), nil
}
