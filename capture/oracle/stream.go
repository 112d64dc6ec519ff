package oracle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"lakefeed/capture"
	"lakefeed/checkpoint"
)

const (
	// idleTick is how often a stream with nothing to read calls Idle.
	idleTick = 20 * time.Millisecond
	// mostRetries is how often a window is tried again. The pause doubles each time.
	mostRetries = 5
	// mostCommitted transactions wait for the end of their window, so that the
	// query seldom stays open on an online log while the lake is slow.
	mostCommitted = 4096
)

// stream mines the log window by window. Only Run's goroutine touches it.
type stream struct {
	source *source
	// targets has the subscriptions of each table, which byName and byObject index.
	targets   [][]*followed
	byName    map[capture.Name]int
	byObject  map[int64]int
	condition string

	sink  capture.Sink
	miner *miner
	transactions
	audit audit
	// position is what has been delivered, as of time. mined is below it while
	// the transactions that were open there are read again.
	position position
	time     time.Time
	mined    scn
	// delivering is the transaction in hand, or nil.
	delivering *transaction
}

func (s *source) Follow(ctx context.Context, from checkpoint.Position, tables []capture.Subscription) (capture.Stream, error) {
	st := &stream{source: s, position: from.(position), byName: map[capture.Name]int{}, byObject: map[int64]int{}}
	var objects, owners, names []string
	for i, sub := range tables {
		f, err := newFollowed(st, i, sub)
		if err != nil {
			return nil, err
		}
		target, known := st.byName[sub.Name]
		if !known {
			target, st.targets = len(st.targets), append(st.targets, nil)
		}
		st.targets[target], st.byName[sub.Name], st.byObject[f.Object] = append(st.targets[target], f), target, target
		objects, owners, names = append(objects, strconv.FormatInt(f.Object, 10)), append(owners, quoteText(sub.Name.Schema)), append(names, quoteText(sub.Name.Table))
		// A table that is further on may have an older transaction open.
		st.position.restart = min(st.position.restart, f.after.restart)
		if f.after.described > f.after.commit {
			st.position.described = max(st.position.described, f.after.described)
		}
	}
	// The numbers find the rows of a table that has been dropped or renamed since.
	st.condition = "OPERATION_CODE IN (5, 7, 36) OR " + in("DATA_OBJ#", objects) + " OR " + in("SEG_OWNER", owners) + " AND " + in("TABLE_NAME", names)
	h, err := s.history(ctx)
	if err != nil {
		return nil, err
	}
	if err := h.Holds(st.position); err != nil {
		return nil, fmt.Errorf("read the redo from SCN %d, where the oldest open transaction began: %w", st.position.restart, err)
	}
	return st, nil
}

func (st *stream) Run(ctx context.Context, sink capture.Sink) error {
	st.sink, st.miner = sink, st.source.newMiner(ctx, st.position.incarnation)
	defer st.miner.close()
	defer st.reset()
	st.rewind()
	for failures := 0; ; {
		// A window that fails again must not count as new because others before it passed.
		reached := st.position.commit
		caughtUp, err := st.step(ctx)
		pause := st.source.poll
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil && st.position.commit > reached:
			failures = 0
		case err == nil:
		case !isTransient(err) || st.delivering != nil:
			return classify(err)
		case failures == mostRetries:
			return fmt.Errorf("mine the redo after SCN %d: %w\n  fix: restore any archived log that was removed, or let the server know with RMAN's CROSSCHECK ARCHIVELOG ALL", st.mined, err)
		default:
			st.source.log.Warn("mining failed; trying again", "error", err)
			caughtUp, pause, failures = true, min(pause, time.Second)<<failures, failures+1
			st.rewind()
		}
		for until := time.Now().Add(pause); ; {
			if err := st.idle(); err != nil {
				return err
			}
			if !caughtUp || !time.Now().Before(until) {
				break
			}
			if err := sleep(ctx, min(idleTick, time.Until(until))); err != nil {
				return err
			}
		}
	}
}

// idle is silent until a window has told the time of the position.
func (st *stream) idle() error {
	if st.time.IsZero() {
		return nil
	}
	return st.sink.Idle(st.position, st.time)
}

// rewind forgets all that was mined and not delivered, so nothing is held twice.
func (st *stream) rewind() {
	st.miner.reset()
	st.reset()
	st.mined = st.position.restart
}

// step mines one window, and reports whether that was all there is.
func (st *stream) step(ctx context.Context) (caughtUp bool, err error) {
	if err := st.audit.look(ctx, st); err != nil {
		return false, err
	}
	w, err := st.miner.next(ctx, st.mined)
	if err != nil {
		return false, err
	}
	if w.end == st.mined {
		st.time = st.miner.moment.now
		return true, nil
	}
	err = st.miner.read(ctx, w, st.condition, func(e *entry) error {
		if err := st.route(e); err != nil {
			return err
		}
		if st.memory <= bufferMemory && (len(st.committed) < mostCommitted || e.scn-1 == st.mined) {
			return nil
		}
		if err := st.deliver(ctx, e.scn-1); err != nil || st.memory <= bufferMemory/2 {
			return err
		}
		return st.spill()
	})
	if err == nil {
		err = st.deliver(ctx, w.end)
	}
	if err != nil {
		return false, err
	}
	if caughtUp = w.end == st.miner.limit; caughtUp {
		st.time = st.miner.moment.now
	}
	for _, f := range w.files { // in a backlog with no commit, the logs tell the time
		if began := st.miner.moment.instant(f.began); began.After(st.time) {
			st.time = began
		}
	}
	return caughtUp, st.audit.compare(st)
}

var errDisorder = errors.New("LogMiner returned a change after others with a higher SCN had been delivered")

// route gives an entry to its transaction, if it concerns the stream.
func (st *stream) route(e *entry) error {
	if e.scn <= st.mined {
		return errDisorder
	}
	target, known := st.byObject[e.object]
	if !known {
		target, known = st.byName[capture.Name{Schema: e.owner, Table: e.table}]
	}
	switch e.target = target; e.op {
	case opCommit, opRollback:
		return st.end(e)
	case opStart, opMarker, opSelectForUpdate:
		return nil
	case opDDL:
		return st.routeDDL(e, known)
	}
	if !known {
		return nil
	}
	return st.add(e)
}

func (st *stream) routeDDL(e *entry, known bool) error {
	if strings.HasPrefix(e.info, "INTERNAL DDL") {
		return nil
	}
	var targets []int
	if known {
		targets = []int{e.target}
	}
	swapped, spreads := exchanged(e.sql), cascades(e.sql)
	for name, target := range st.byName {
		st.audit.due = st.audit.due || name.Schema == e.owner
		if (spreads || name.Table == swapped) && !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	for _, e.target = range targets {
		if err := st.add(e); err != nil {
			return err
		}
	}
	if len(targets) > 0 && strings.Trim(e.xid, "\x00") == "" { // no commit will name it
		return st.end(e)
	}
	return nil
}

// Verify has nothing to add: DDL is in the log, and a commit that has been mined is visible.
func (st *stream) Verify(context.Context) error { return nil }

// Transaction is the XID as V$TRANSACTION shows it.
func (st *stream) Transaction() string {
	if st.delivering == nil {
		return ""
	}
	return fmt.Sprintf("%X", st.delivering.xid)
}

// Acknowledge does nothing: the server keeps its logs as long as RMAN says.
func (st *stream) Acknowledge(checkpoint.Position) {}

func (st *stream) Close() {}
