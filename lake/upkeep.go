package lake

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/iceberg-go/table"

	"lakefeed/catalog"
)

// upkeepKey marks a snapshot that has the rows and the checkpoint of its parent.
const upkeepKey = "lakefeed.upkeep"

// errOvertaken means that another job or engine has replaced a job's files.
var errOvertaken = errors.New("another commit replaced the files first")

// Upkeep keeps one table fast and small. Its jobs may run beside each other,
// beside the stream and beside other processes and engines. Each plans on its
// own view of the table, and is dropped if a commit has overtaken it.
type Upkeep struct {
	// Progress, if set, is told the rows of each data file that a job has read.
	// It must be safe for concurrent use.
	Progress func(rows int64)

	catalog *catalog.Catalog
	name    catalog.Name
	turn    *turn
	// memory is for each job.
	memory int
	keep   time.Duration
}

// Upkeep returns the table's upkeep, which keeps snapshots for the given time.
// It is safe for concurrent use.
func (t *Table) Upkeep(memory int, keep time.Duration) *Upkeep {
	return &Upkeep{catalog: t.catalog, name: t.name, turn: t.turn, memory: memory, keep: keep}
}

// view returns the table as it is now, and its metadata.
func (u *Upkeep) view(ctx context.Context) (*Table, table.Metadata, error) {
	t := &Table{catalog: u.catalog, name: u.name, turn: u.turn, seen: u.turn.commits.Load(), upkeep: true, progress: u.Progress}
	metadata, err := u.catalog.Load(ctx, u.name)
	if err == nil {
		err = t.adopt(metadata)
	}
	if err == nil {
		err = t.Writable()
	}
	if err == nil {
		err = t.bindCurrent()
	}
	return t, metadata, err
}

// atRest reports whether main is ours and will stay. A snapshot of upkeep on
// top of another engine's edit would pass that edit off as exact.
func (t *Table) atRest() bool {
	return t.history.Copy != nil && t.history.Loading == nil && t.history.Tampered() == ""
}

// plan returns a nil inventory if main is not at rest.
func (u *Upkeep) plan(ctx context.Context) (*Table, *inventory, error) {
	t, _, err := u.view(ctx)
	if err != nil || !t.atRest() {
		return t, nil, err
	}
	v, err := t.inventoryOf(ctx, t.main)
	return t, v, err
}

// Resolve swaps the oldest equality deletes, as many as fit in memory, for
// position deletes. It reports whether there may be more to do.
func (u *Upkeep) Resolve(ctx context.Context) (more bool, err error) {
	return u.resolve(ctx, func(file) bool { return true })
}

func (u *Upkeep) resolve(ctx context.Context, wanted func(file) bool) (more bool, err error) {
	t, v, err := u.plan(ctx)
	if v == nil || (len(v.equality) == 0 || !wanted(v.equality[0])) && len(v.shared)+len(v.dangling()) == 0 {
		return false, err
	}
	n := fitting(v.equality, u.memory)
	r, err := t.resolve(ctx, v, v.equality[:n], u.memory)
	if err != nil {
		return false, err
	}
	// As an overwrite it makes another engine's compaction in flight fail. That
	// would bring back the rows whose equality deletes are gone.
	return jobOutcome(n < len(v.equality), t.commitResolution(ctx, "resolve", table.OpOverwrite, r, v))
}

func (t *Table) commitResolution(ctx context.Context, job string, operation table.Operation, r *resolution, planned *inventory) error {
	sent, err := t.commitUpkeep(ctx, job, operation, func(d *draft, now *inventory) error {
		if now.rolledBack(planned) || !r.applies(planned, now) {
			return errOvertaken
		}
		for _, f := range r.removed {
			d.remove(now.live[f.path])
		}
		d.add(d.sequence, r.added)
		return nil
	})
	if !sent {
		t.discard(ctx, r.added)
	}
	return err
}

// Rewrite merges small files, and rewrites those that are largely dead or in an
// old partitioning. It reports whether there may be more to do.
func (u *Upkeep) Rewrite(ctx context.Context) (more bool, err error) {
	return u.rewrite(ctx, func(*inventory, file) bool { return false }, true)
}

func (u *Upkeep) rewrite(ctx context.Context, must func(*inventory, file) bool, optional bool) (more bool, err error) {
	t, v, err := u.plan(ctx)
	if v == nil {
		return false, err
	}
	needed := false
	inputs := v.chooseRewrite(t.specID, func(f file) bool {
		is := must(v, f)
		needed = needed || is
		return is
	})
	if len(inputs) == 0 || !optional && !needed {
		return false, nil
	}
	begun := time.Now()
	r, err := t.rewriteFiles(ctx, v, inputs, u.memory)
	if err != nil {
		return false, err
	}
	sent, err := t.commitUpkeep(ctx, "rewrite", table.OpReplace, func(d *draft, now *inventory) error {
		if now.rolledBack(v) || time.Since(begun) > longestUncommitted {
			return errOvertaken
		}
		return r.draft(ctx, t, d, v, now, u.memory)
	})
	if !sent {
		t.discard(ctx, r.outputs)
	}
	return jobOutcome(true, err)
}

// jobOutcome turns a lost race into a reason to plan again.
func jobOutcome(more bool, err error) (bool, error) {
	if _, tampered := errors.AsType[*TamperedError](err); tampered || errors.Is(err, errOvertaken) || errors.Is(err, ErrMoved) {
		return true, nil
	}
	return more, err
}

// commitUpkeep commits what fill puts into a draft on main. Unless sent, no
// attempt has left this process, and none can land.
func (t *Table) commitUpkeep(ctx context.Context, job string, operation table.Operation, fill func(d *draft, now *inventory) error, also ...table.Update) (sent bool, err error) {
	var tried []int64
	err = t.swap(ctx, attempt{landed: func(m table.Metadata) bool { return hasAnySnapshot(m, tried) }, prepare: func() ([]table.Update, error) {
		if !t.atRest() || t.bindCurrent() != nil {
			return nil, errOvertaken
		}
		now, err := t.inventoryOf(ctx, t.main)
		if err != nil {
			return nil, err
		}
		d := &draft{parent: t.main, sequence: t.lastSequence + 1, operation: operation, summary: t.history.Copy.Checkpoint.Encode()}
		d.summary[upkeepKey] = job
		if err := fill(d, now); err != nil {
			return nil, err
		}
		snapshot, err := t.writeSnapshot(ctx, d)
		if err != nil {
			return nil, err
		}
		tried = append(tried, snapshot.SnapshotID)
		return append([]table.Update{table.NewAddSnapshotUpdate(snapshot), t.moveBranch(table.MainBranch, snapshot)}, also...), nil
	}})
	return len(tried) > 0, err
}

// Settle resolves every equality delete that the table has now, and rewrites
// what is due. With full, no row that is dead by then stays in a live file.
func (u *Upkeep) Settle(ctx context.Context, full bool) error {
	if err := u.resolveAll(ctx); err != nil {
		return err
	}
	return u.rewriteAll(ctx, full)
}

// The jobs below stop at what the table had when they began, so that they end
// beside a stream that never does.

func (u *Upkeep) resolveAll(ctx context.Context) error {
	t, _, err := u.view(ctx)
	if err != nil {
		return err
	}
	return repeat(ctx, func() (bool, error) {
		return u.resolve(ctx, func(f file) bool { return f.sequence <= t.lastSequence })
	})
}

func (u *Upkeep) rewriteAll(ctx context.Context, full bool) error {
	t, v, err := u.plan(ctx)
	if v == nil {
		return err
	}
	must := func(v *inventory, f file) bool { return full && f.added <= t.lastSequence && len(v.deletesOf(f)) > 0 }
	optional := len(v.data) + 1 // each such job leaves fewer files to do
	return repeat(ctx, func() (bool, error) {
		optional--
		return u.rewrite(ctx, must, optional > 0)
	})
}

func repeat(ctx context.Context, job func() (more bool, err error)) error {
	for more := true; more; {
		var err error
		if more, err = job(); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return fmt.Errorf("upkeep was stopped: %w", ctx.Err())
		}
	}
	return nil
}
