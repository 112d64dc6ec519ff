package sqlserver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"lakefeed/capture"
	"lakefeed/checkpoint"
)

const (
	shortestPoll = 20 * time.Millisecond
	longestPoll  = 250 * time.Millisecond
	// surveyInterval is how often a stream that has nothing to read looks for DDL.
	surveyInterval = 500 * time.Millisecond
)

// stream polls the change tables. It delivers a window of positions at a time,
// and a window ends before each DDL statement and each change of instance.
type stream struct {
	source *source
	tables []*followed

	conn     *sql.Conn
	sink     capture.Sink
	position lsn
	clock    clock
	// at is when the source was at position, as far as is known.
	at          time.Time
	transaction []byte
	surveyed    time.Time
	warned      time.Time
}

func (s *source) Follow(_ context.Context, from checkpoint.Position, tables []capture.Subscription) (capture.Stream, error) {
	position, ok := from.(lsn)
	st := &stream{source: s, position: position}
	for i, t := range tables {
		shape, err := shapeOf(t.Table)
		if err != nil {
			return nil, err
		}
		after, isLSN := t.After.(lsn)
		f := &followed{index: i, shape: shape, after: after, altered: after, before: t.Before}
		ok, st.tables = ok && isLSN, append(st.tables, f)
		s.reach(after)
	}
	if !ok {
		return nil, errors.New("a position is not one of SQL Server's")
	}
	return st, nil
}

func (st *stream) Run(ctx context.Context, sink capture.Sink) (err error) {
	if st.conn, err = st.source.db.Conn(ctx); err != nil {
		return classify(ctx, err)
	}
	defer st.conn.Close()
	st.sink = sink
	for pause := shortestPoll; ; pause = min(pause+pause/2, longestPoll) {
		from := st.position
		behind, err := st.advance(ctx)
		if err != nil {
			return st.explain(ctx, err)
		}
		if st.position != from {
			pause = shortestPoll
		}
		for waited := time.Duration(0); waited < pause; waited += shortestPoll {
			if err := sink.Idle(st.position, st.at); err != nil {
				return err
			}
			if behind || st.source.reach(lsn{}).after(st.position) {
				break
			}
			if err := sleep(ctx, shortestPoll); err != nil {
				return err
			}
		}
	}
}

// explain looks for the cause of a change table's being gone.
func (st *stream) explain(ctx context.Context, err error) error {
	if reshaped(err) {
		if cause := st.audit(ctx); cause != nil {
			return cause
		}
	}
	return err
}

// advance delivers one window, and reports whether more is waiting.
func (st *stream) advance(ctx context.Context) (behind bool, err error) {
	var quiet time.Time
	survey := time.Since(st.surveyed) > surveyInterval
	if survey {
		if quiet, err = st.observeJob(ctx); err != nil {
			return false, err
		}
	}
	limit, err := readMax(ctx, st.conn)
	if limit = st.source.reach(limit); err != nil || !survey && !limit.after(st.position) {
		return false, err
	}
	state, err := readCaptureState(ctx, st.conn, st.position)
	if err != nil {
		return false, err
	}
	if !limit.after(st.position) && (state.lastStart().after(limit) || state.lastDDL().after(limit)) {
		// Only DDL has happened, which the maximum need not show. The next window has it.
		_, err := st.source.head(ctx)
		return true, err
	}
	upTo := later(limit, st.position)
	for _, t := range st.tables {
		bound, err := st.prepare(ctx, t, state, limit)
		if err != nil {
			return false, err
		}
		upTo = earlier(upTo, bound)
	}
	if upTo.after(st.position) {
		if err := st.deliver(ctx, upTo); err != nil {
			return false, err
		}
	}
	if behind = limit.after(st.position); !behind && quiet.After(st.at) {
		st.at = quiet
	}
	return behind, nil
}

// observeJob returns when the capture job last found nothing to do, if that was
// its latest scan. A job that has stopped thereby shows as lag.
func (st *stream) observeJob(ctx context.Context) (quiet time.Time, err error) {
	if st.clock, err = readClock(ctx, st.conn); err != nil {
		return quiet, err
	}
	scans, err := readScans(ctx, st.conn)
	if err != nil {
		return quiet, err
	}
	last := lastScan(scans)
	if st.surveyed = time.Now(); last.id > 0 && last.foundNothing() {
		quiet = st.clock.instant(last.ended)
	}
	if stuck := last.errors > 0 || st.clock.wall.Sub(last.ended) > st.source.patience; stuck && time.Since(st.warned) > st.source.patience {
		st.source.log.Warn("the capture job is not scanning the log, so no changes arrive", "fix", startCapture)
		st.warned = time.Now()
	}
	return quiet, nil
}

// audit follows every read of change rows. Cleanup raises an instance's start
// before it deletes, DDL converts the rows before it too, and neither makes a
// read fail.
func (st *stream) audit(ctx context.Context) error {
	state, err := readCaptureState(ctx, st.conn, st.position)
	if err != nil {
		return err
	}
	for _, t := range st.awake() {
		if err := st.auditTable(ctx, t, state); err != nil {
			return err
		}
	}
	return nil
}

// awake returns the tables whose After the stream has reached.
func (st *stream) awake() (tables []*followed) {
	for _, t := range st.tables {
		if !t.after.after(st.position) {
			tables = append(tables, t)
		}
	}
	return tables
}

// Verify compares the catalog, for what the history of DDL does not record.
func (st *stream) Verify(ctx context.Context) error {
	var shapes []*shape
	var names []capture.Name
	for _, t := range st.tables {
		if s := t.delivered.Load(); s != nil {
			shapes, names = append(shapes, s), append(names, s.table.Name)
		}
	}
	_, tables, err := st.source.readCatalog(ctx, names)
	if err != nil {
		return err
	}
	now := map[capture.Name]*definition{}
	for _, t := range tables {
		now[t.name] = t.define(t.newest())
	}
	for _, s := range shapes {
		if now[s.table.Name] == nil {
			return s.stale("it was dropped or renamed")
		}
		if reason := s.drift(now[s.table.Name]); reason != "" {
			return s.stale("%s", reason)
		}
	}
	return nil
}

func (st *stream) Transaction() string { return fmt.Sprintf("0x%X", st.transaction) }

// Acknowledge has nobody to tell: the cleanup job goes by age alone.
func (st *stream) Acknowledge(checkpoint.Position) {}

func (st *stream) Close() {}
