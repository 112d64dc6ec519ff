package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"lakefeed/catalog"
	"lakefeed/checkpoint"
)

// maxDoubts is how often a commit is tried while its outcome stays unknown.
const maxDoubts = 4

// turn lets a table's stream and its upkeep commit one at a time, so that
// neither loses a race with the other.
type turn struct {
	token   chan struct{}
	commits atomic.Int64
}

func newTurn() *turn { return &turn{token: make(chan struct{}, 1)} }

// attempt is what a swap commits.
type attempt struct {
	// prepare builds the updates on the state that the table holds. With none,
	// there is nothing to commit.
	prepare func() ([]table.Update, error)
	// landed recognises any of the prepared updates in a table's metadata.
	landed func(table.Metadata) bool
	// commitID is that of the checkpoint that it stores, if it does.
	commitID string
}

// swap is the compare-and-swap.
//
// Every attempt pins both branches, so of two attempts that move one, at most
// one lands, however late. No file of a failed attempt is deleted here.
func (t *Table) swap(ctx context.Context, a attempt) error {
	select {
	case t.turn.token <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	before, err := t.swapInTurn(ctx, a)
	t.seen = t.turn.commits.Add(1)
	<-t.turn.token
	if err == nil {
		t.removeOldMetadata(ctx, before)
	}
	return err
}

// swapInTurn returns the metadata files that the table listed before.
func (t *Table) swapInTurn(ctx context.Context, a attempt) ([]string, error) {
	if t.Behind() {
		if err := t.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	for doubts := 0; ; {
		before := t.metadataLog
		var after table.Metadata
		outcome := catalog.Unknown
		updates, err := a.prepare()
		switch {
		case err == nil && len(updates) > 0:
			after, outcome, err = t.catalog.Commit(ctx, t.name, catalog.Change{Requirements: t.pins(), Updates: updates, Landed: a.landed})
		case !errors.Is(err, fs.ErrNotExist): // an expired parent needs only a new look
			return nil, err
		}
		if errors.Is(err, catalog.ErrNotFound) {
			return nil, &TamperedError{"the lake table was dropped"}
		}
		if outcome == catalog.Unknown {
			if doubts++; doubts == maxDoubts || !pause(ctx, 10*time.Millisecond<<(2*doubts)) {
				return nil, err
			}
			var loadErr error
			if after, loadErr = t.catalog.Load(ctx, t.name); loadErr != nil {
				continue
			}
		}
		if outcome == catalog.Landed || a.landed(after) {
			return before, t.landed(after, cmp.Or(a.commitID, commitID(t.history.Latest())))
		}
		if err := t.rebase(after); err != nil {
			return nil, err
		}
	}
}

// pause reports false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// rebase adopts metadata that someone else changed, if the checkpoint is still
// ours. This is the compare of the compare-and-swap.
func (t *Table) rebase(m table.Metadata) error {
	next, err := stateOf(m)
	if err != nil {
		return fmt.Errorf("lake table %s: %w", t.name, err)
	}
	was, now := t.history, next.history
	switch {
	case next.uuid != t.uuid:
		return &TamperedError{"the lake table was replaced"}
	case t.upkeep:
	case copyID(now) != copyID(was), now.Loading != nil && commitID(now.Loading) != commitID(was.Loading):
		return t.overtaken(now)
	case was.Loading != nil && now.Loading == nil:
		return &TamperedError{"the branch " + loadBranch + " was changed or dropped"}
	case next.schema.ID != t.schema.ID || next.lastColumnID != t.lastColumnID || next.version != t.version:
		return &TamperedError{"another engine altered the lake table"}
	case next.specID != t.specID || len(next.specs) < len(t.specs):
		return fmt.Errorf("%w: the partitioning of %s was changed", ErrMoved, t.name)
	}
	switch {
	case was.Loading == nil && was.Tampered() == "" && now.Tampered() != "":
		return &TamperedError{now.Tampered()}
	case next.properties[purgeProperty] != t.properties[purgeProperty]:
		return fmt.Errorf("%w: %s was purged", ErrMoved, t.name)
	}
	t.state = next
	return nil
}

// overtaken returns the error for a checkpoint that this view did not expect.
func (t *Table) overtaken(now checkpoint.History) error {
	if strings.HasPrefix(commitID(now.Latest()), t.catalog.Instance) {
		return fmt.Errorf("%w: a commit to %s that had been given up has landed", ErrMoved, t.name)
	}
	return fmt.Errorf("lake table %s: %w", t.name, ErrFenced)
}

func (t *Table) newCommitID() string { return t.catalog.Instance + uuid.NewString()[13:] }

func commitID(c *checkpoint.Checkpoint) string {
	if c == nil {
		return ""
	}
	return c.CommitID
}

func copyID(h checkpoint.History) string {
	if h.Copy == nil {
		return ""
	}
	return h.Copy.CommitID
}

// hasCheckpoint returns a test for the commit with the given id.
func hasCheckpoint(id string) func(table.Metadata) bool {
	return func(m table.Metadata) bool {
		h, err := historyOf(m)
		return err == nil && (commitID(h.Loading) == id || copyID(h) == id)
	}
}

// landed adopts the metadata in which our commit was found. If the reply was
// lost, other engines may have been there since, and other writers too.
func (t *Table) landed(m table.Metadata, latest string) error {
	if err := t.adopt(m); err != nil {
		return fmt.Errorf("after a commit: %w", err)
	}
	if !t.upkeep && commitID(t.history.Latest()) != latest {
		return t.overtaken(t.history)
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
	return []table.Requirement{
		table.AssertTableUUID(t.uuid),
		table.AssertCurrentSchemaID(t.schema.ID),
		table.AssertLastAssignedFieldID(t.lastColumnID),
		table.AssertDefaultSpecID(t.specID),
		table.AssertRefSnapshotID(table.MainBranch, idOf(t.main)),
		table.AssertRefSnapshotID(loadBranch, idOf(t.branch)),
	}
}

func idOf(s *table.Snapshot) *int64 {
	if s == nil {
		return nil
	}
	return &s.SnapshotID
}

// moveBranch keeps the retention that a user has set on the branch.
func (t *Table) moveBranch(branch string, to *table.Snapshot) table.Update {
	was := t.refs[branch]
	return table.NewSetSnapshotRefUpdate(branch, to.SnapshotID, table.BranchRef,
		orZero(was.MaxRefAgeMs), orZero(was.MaxSnapshotAgeMs), orZero(was.MinSnapshotsToKeep))
}

// removeOldMetadata deletes the metadata files that have left the table's log,
// as other writers do. One that stays behind does no harm.
func (t *Table) removeOldMetadata(ctx context.Context, before []string) {
	if !t.properties.GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		return
	}
	for _, location := range before {
		if !slices.Contains(t.metadataLog, location) {
			_ = t.catalog.Remove(ctx, location)
		}
	}
}
