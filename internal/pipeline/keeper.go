package pipeline

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"lakefeed/internal/maintain"
	"lakefeed/lake"
)

const (
	// commitsPerJob is how many commits a table makes between two jobs of a kind.
	commitsPerJob = 6
	// longestUnresolved is how long a quiet table keeps equality deletes.
	longestUnresolved = 5 * time.Minute
	// A table's history is looked at after commitsPerTidy, or tidyInterval.
	commitsPerTidy = 25
	tidyInterval   = 20 * time.Minute
	// upkeepPause follows a job that failed.
	upkeepPause = 30 * time.Second
	upkeepLanes = 2
)

// keeper does the upkeep of a session's tables beside the stream. One lane
// resolves equality deletes, and another rewrites and tidies, so that no long
// rewrite lets equality deletes pile up. A nil keeper does nothing.
type keeper struct {
	*Pipeline
	tables map[*mirror]*kept
	order  []*kept
	wake   [upkeepLanes]chan struct{}
	mu     sync.Mutex // guards each table's counts
}

// kept is one table, and how much it has changed since each of its jobs began.
type kept struct {
	name      string
	upkeep    *lake.Upkeep
	retention time.Duration

	resolve, rewrite, tidy backlog
	// cut is the snapshot that the ledger names.
	cut int64
}

type backlog struct {
	commits int
	// due is when the job runs with however few, or zero.
	due time.Time
	// notBefore follows a failure.
	notBefore time.Time
}

func newKeeper(r *run, mirrors []*mirror) *keeper {
	if !r.Config.Maintenance.Enabled {
		return nil
	}
	k := &keeper{Pipeline: r.Pipeline, tables: map[*mirror]*kept{}}
	for i := range k.wake {
		k.wake[i] = make(chan struct{}, 1)
	}
	for _, m := range mirrors {
		t := &kept{name: m.Name.String(), retention: m.Retention(), upkeep: m.lake.Upkeep(r.Config.Memory.Upkeep(upkeepLanes), r.Config.Maintenance.Keep)}
		if !r.once { // which ends with every job anyway
			now := time.Now()
			t.resolve.due, t.rewrite.due, t.tidy.due = now, now, now
		}
		k.tables[m], k.order = t, append(k.order, t)
	}
	return k
}

// noteCommit takes a table's commit, with the number of its file sets.
func (k *keeper) noteCommit(m *mirror, sets int) {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	t := k.tables[m]
	t.tidy.commits++
	switch {
	case m.load != nil:
	case m.lake.Stats().EqualityDeletes == 0:
		t.rewrite.commits += sets
	default:
		if t.resolve.commits += sets; t.resolve.due.IsZero() {
			t.resolve.due = time.Now().Add(longestUnresolved)
		}
	}
	k.rouse()
}

// notePublished takes the end of a load, whose branch had no upkeep.
func (k *keeper) notePublished(m *mirror) {
	if k != nil {
		k.schedule(&k.tables[m].resolve, 0)
	}
}

func (k *keeper) noteCut(mirrors []*mirror) {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, m := range mirrors {
		k.tables[m].cut = m.lake.Stats().SnapshotID
	}
}

func (k *keeper) rouse() {
	for _, wake := range k.wake {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

// run returns when ctx has ended and no job is running.
func (k *keeper) run(ctx context.Context) {
	if k == nil {
		return
	}
	var lanes sync.WaitGroup
	lanes.Go(func() { k.lane(ctx, k.wake[0], k.resolve) })
	k.lane(ctx, k.wake[1], k.rewriteAndTidy)
	lanes.Wait()
}

// lane gives each table in turn one job, so that a busy one starves no other.
func (k *keeper) lane(ctx context.Context, wake <-chan struct{}, visit func(context.Context, *kept)) {
	ticker := time.NewTicker(upkeepPause)
	defer ticker.Stop()
	for {
		for _, t := range k.order {
			if ctx.Err() != nil {
				return
			}
			visit(ctx, t)
		}
		select {
		case <-wake:
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (k *keeper) resolve(ctx context.Context, t *kept) {
	if k.attempt(ctx, t, &t.resolve, commitsPerJob, t.upkeep.Resolve) {
		k.schedule(&t.rewrite, 0)
	}
}

func (k *keeper) rewriteAndTidy(ctx context.Context, t *kept) {
	k.attempt(ctx, t, &t.rewrite, commitsPerJob, t.upkeep.Rewrite)
	tidied := k.attempt(ctx, t, &t.tidy, commitsPerTidy, func(ctx context.Context) (bool, error) {
		k.mu.Lock()
		cut := t.cut
		k.mu.Unlock()
		if err := maintain.Retain(ctx, t.upkeep, t.retention); err != nil {
			return false, err
		}
		_, err := t.upkeep.Tidy(ctx, false, cut)
		return false, err
	})
	if tidied {
		k.schedule(&t.tidy, tidyInterval)
	}
}

// attempt runs a job if it is due, and reports whether it ran and succeeded.
func (k *keeper) attempt(ctx context.Context, t *kept, b *backlog, commits int, job func(context.Context) (more bool, err error)) bool {
	k.mu.Lock()
	now := time.Now()
	due := (b.commits >= commits || !b.due.IsZero() && !b.due.After(now)) && !b.notBefore.After(now)
	if due {
		*b = backlog{}
	}
	k.mu.Unlock()
	if !due {
		return false
	}
	more, err := job(ctx)
	if err != nil && ctx.Err() == nil {
		k.Log.Warn("upkeep failed, and will be tried again", "table", t.name, "error", err)
		k.mu.Lock()
		b.notBefore = time.Now().Add(upkeepPause)
		k.mu.Unlock()
	}
	if more || err != nil {
		k.schedule(b, 0)
	}
	return err == nil
}

func (k *keeper) schedule(b *backlog, after time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	b.due = time.Now().Add(after)
	k.rouse()
}

// settle is the end of --once: it leaves no equality deletes, and a ledger that
// names the snapshots without them.
func (c *committer) settle(ctx context.Context) error {
	if c.keeper == nil {
		return nil
	}
	err := each(c.mirrors, func(m *mirror) error {
		// The shares of the rounds are free by now.
		upkeep := m.lake.Upkeep(c.Config.Memory.Upkeep(1), c.Config.Maintenance.Keep)
		err := maintain.Retain(ctx, upkeep, m.Retention())
		if err == nil {
			err = upkeep.Settle(ctx, false)
		}
		if err == nil {
			_, err = upkeep.Tidy(ctx, false, c.keeper.tables[m].cut)
		}
		if err != nil {
			return fmt.Errorf("upkeep of lake table %s: %w", m.Name, err)
		}
		return nil
	})
	if err != nil || !slices.ContainsFunc(c.mirrors, func(m *mirror) bool { return m.lake.Behind() }) {
		return err
	}
	return c.timed(ctx, c.commitLedger)
}
