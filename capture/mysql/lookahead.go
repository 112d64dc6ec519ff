package mysql

import (
	"context"
	"errors"
	"slices"
)

// lookAhead guards a start in the past, for which the only definitions are
// today's. A table map cannot show that two columns of one type have changed
// places, so the log up to now is searched for DDL before any row is read.
//
// A table is followed from its last CREATE, and is stale if it was altered since.
func (st *stream) lookAhead(ctx context.Context) error {
	tables := slices.DeleteFunc(slices.Clone(st.tables), func(f *followed) bool { return !f.after.(*position).chosen })
	if len(tables) == 0 {
		return nil
	}
	altered := make([]error, len(tables))
	err := st.comingDDL(ctx, tables, func(i int, e effect, t *transaction, end *position) bool {
		switch f := tables[i]; {
		case e.created && !t.begun: // one inside a transaction comes with rows
			f.after, altered[i] = end, nil
		case e.stale != "" || e.evolved != nil || e.redeclared:
			altered[i] = f.stale("it was altered or replaced after the start position, and its definition before that is not known")
		}
		return false
	})
	if err != nil {
		return err
	}
	return errors.Join(altered...)
}

// comingDDL reads from the stream's position to the end of the log, or until
// each is done, and gives it every statement's effect on the i'th table as held now.
func (st *stream) comingDDL(ctx context.Context, tables []*followed, each func(i int, e effect, t *transaction, end *position) (done bool)) error {
	head, err := st.source.head(ctx)
	if err != nil {
		return err
	}
	_, err = st.source.scan(ctx, st.scanner.position, func(sc *scanner, t *transaction) (bool, error) {
		if t == nil || t.definitions == nil {
			return sc.placed && sc.position.Covers(head), nil
		}
		statements, err := st.parse(ctx, t)
		for i, f := range tables {
			if f.after.Covers(&inside{sc.position, t.gtid}) {
				continue
			}
			for _, s := range statements {
				if each(i, s.on(f.name, f.definition), t, sc.position) {
					return true, nil
				}
			}
		}
		return false, err
	})
	return err
}
