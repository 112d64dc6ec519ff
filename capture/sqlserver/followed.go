package sqlserver

import (
	"context"
	"fmt"
	"sync/atomic"

	"lakefeed/checkpoint"
)

// followed is one subscription of a stream.
type followed struct {
	index  int
	after  lsn
	before bool
	shape  *shape
	// altered is the position up to which DDL is in shape.
	altered lsn
	// delivered is shape, for Verify, once the stream has reached after.
	delivered atomic.Pointer[shape]
}

// prepare applies what happens to a table just after the stream's position, if
// limit covers that, and returns how far the table can then be read as it is.
func (st *stream) prepare(ctx context.Context, t *followed, state captureState, limit lsn) (bound lsn, err error) {
	if t.after.after(st.position) {
		return t.after, nil
	}
	t.delivered.Store(t.shape)
	bound = later(limit, st.position)

	// Both instances get every change while they overlap. The newer is read from its start.
	_, next := state.of(t.shape.definition)
	for ; next != nil && !next.start.previous().after(st.position); _, next = state.of(t.shape.definition) {
		if err := st.handOver(ctx, t, next); err != nil {
			return bound, err
		}
	}
	if next != nil {
		bound = earlier(bound, next.start.previous())
	}
	if err := st.auditTable(ctx, t, state); err != nil {
		return bound, err
	}
	for _, ddl := range t.pending(state) {
		if ddl.at.previous().after(st.position) || ddl.at.after(limit) {
			return earlier(bound, ddl.at.previous()), nil
		}
		altered, err := t.shape.apply(ddl.text)
		if err != nil {
			return bound, err
		}
		if addsColumn(ddl.text) {
			st.source.log.Warn("a column was added, and is mirrored only once a new capture instance has it: see lakefeed check", "table", t.shape.table.Name.String())
		}
		if err := st.evolve(t, altered); err != nil {
			return bound, err
		}
		t.altered = ddl.at
	}
	return bound, nil
}

// pending returns the DDL that the table's shape lacks.
func (t *followed) pending(state captureState) (pending []loggedDDL) {
	for _, ddl := range state.ddl {
		if ddl.instance == t.shape.Instance.ID && ddl.at.after(t.altered) {
			pending = append(pending, ddl)
		}
	}
	return pending
}

func (st *stream) evolve(t *followed, to *shape) error {
	if to.table.Definition == t.shape.table.Definition {
		return nil
	}
	origins := make([]int, len(to.Columns))
	for i, c := range to.Columns {
		origins[i] = t.shape.find(c.ID)
	}
	if err := st.sink.Evolve(t.index, to.table, origins); err != nil {
		return err
	}
	t.shape = to
	t.delivered.Store(to)
	return nil
}

// auditTable returns an error unless the table's instance has every change after
// the stream's position, as it was made.
func (st *stream) auditTable(ctx context.Context, t *followed, state captureState) (err error) {
	s := t.shape
	switch held, _ := state.of(s.definition); {
	case held == nil:
		return s.stale("capture instance %s was dropped before all its changes were read", s.Instance.Name)
	case !held.start.known():
		return s.stale("capture instance %s has not started yet", held.name)
	case held.start.previous().after(st.position):
		log, err := readLog(ctx, st.conn)
		if err != nil {
			return err
		}
		if err := log.Holds(st.position); err != nil {
			return fmt.Errorf("%w, those after %s: %w", checkpoint.ErrLostPosition, st.position.text(), err)
		}
		return s.stale("capture instance %s holds changes only from %s on", held.name, held.start.text())
	}
	for _, ddl := range t.pending(state) {
		if s, err = s.apply(ddl.text); err != nil {
			return err
		}
	}
	return nil
}
