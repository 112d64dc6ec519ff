package mysql

import (
	"context"
	"errors"
	"slices"
	"time"

	"lakefeed/capture"
)

// audit finds DDL that was kept out of the log, as a rolling schema change is.
// A table is stale if the catalog differs from the definition held, and no
// statement that the stream has yet to meet changes that definition.
//
// It runs between transactions, before the first and then now and again.
func (st *stream) audit(ctx context.Context) error {
	if time.Now().Before(st.nextAudit) {
		return nil
	}
	began := time.Now()
	defer func() { // with very many tables, it still takes a small share of the time
		st.nextAudit = time.Now().Add(st.source.auditInterval * (1 + time.Since(began)/time.Second))
	}()
	suspects, err := st.differing(ctx)
	if err != nil || len(suspects) == 0 {
		return err
	}
	unexplained := len(suspects)
	err = st.comingDDL(ctx, suspects, func(i int, e effect, _ *transaction, _ *position) bool {
		if f := suspects[i]; !f.ddlAhead && (e.stale != "" || e.evolved != nil) {
			f.ddlAhead = true
			unexplained--
		}
		return unexplained == 0
	})
	if err != nil {
		return err
	}
	var stale []error
	for _, f := range suspects {
		if !f.ddlAhead {
			stale = append(stale, f.stale("it was altered in a way that the log does not show"))
		}
	}
	return errors.Join(stale...)
}

// differing returns the tables that the catalog has otherwise than the stream.
func (st *stream) differing(ctx context.Context) (tables []*followed, err error) {
	var names []capture.Name
	for _, f := range st.tables {
		if !f.ddlAhead {
			names = append(names, f.name)
		}
	}
	found, err := st.source.describe(ctx, names)
	for _, now := range found {
		for _, f := range st.find([]byte(now.name.Schema), []byte(now.name.Table)) {
			if !f.ddlAhead && !slices.Contains(tables, f) && !slices.EqualFunc(f.definition.Columns, now.Columns, shownAs) {
				tables = append(tables, f)
			}
		}
	}
	return tables, err
}

// shownAs allows for the labels that DDL spelled out and the catalog garbles.
func shownAs(held, shown column) bool {
	if slices.EqualFunc(held.Labels, shown.Labels, func(label, garbled string) bool { return garble(label) == garbled }) {
		held.Labels = shown.Labels
	}
	return held.sameValues(&shown)
}
