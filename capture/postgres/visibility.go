package postgres

import (
	"context"
	"fmt"
	"slices"
)

// Settle waits out the transactions that are open now. No LSN can stand in for
// this: a commit that waits for a synchronous standby is logged and not visible,
// and the stream lacks what a transaction wrote before its table was published.
func (s *source) Settle(ctx context.Context) error {
	// A snapshot does not list the open transactions that are newer than every
	// finished one. A new id of our own is above them all.
	var own string
	if err := s.pool.QueryRow(ctx, `SELECT pg_current_xact_id()::text`).Scan(&own); err != nil {
		return fmt.Errorf("wait for open transactions: %w", err)
	}
	var oldest string
	err := await(ctx, func() (done bool, err error) {
		err = s.pool.QueryRow(ctx, `SELECT oldest > $1::text::xid8, oldest::xid::text FROM pg_snapshot_xmin(pg_current_snapshot()) AS oldest`, own).Scan(&done, &oldest)
		return done, err
	}, func() {
		s.log.Info("loading waits for a transaction that was open at its start; find it in pg_stat_activity or pg_prepared_xacts", "xid", oldest)
	})
	if err != nil {
		return fmt.Errorf("wait for open transactions: %w", err)
	}
	return nil
}

// snapshot says which transactions a query sees. pgoutput's ids lack the epoch,
// so they compare modulo 2^32.
type snapshot struct {
	Next uint32
	Open []uint32 // ascending
}

func currentSnapshot(ctx context.Context, q querier) (*snapshot, error) {
	found, err := collect[snapshot](ctx, q, `
		SELECT pg_snapshot_xmax(s)::xid::text::oid, ARRAY(SELECT x::xid::text::oid FROM pg_snapshot_xip(s) AS x ORDER BY 1)
		FROM pg_current_snapshot() AS s`)
	if err != nil {
		return nil, err
	}
	return &found[0], nil
}

func (s *snapshot) shows(xid uint32) bool {
	_, open := slices.BinarySearch(s.Open, xid)
	return !open && int32(xid-s.Next) < 0
}

// awaitVisible waits until transactions that the stream has delivered are
// visible to queries.
func (s *source) awaitVisible(ctx context.Context, xids []uint32) error {
	return await(ctx, func() (bool, error) {
		if len(xids) == 0 {
			return true, nil
		}
		now, err := currentSnapshot(ctx, s.pool)
		if err != nil {
			return false, fmt.Errorf("wait for transactions to be visible: %w", err)
		}
		xids = slices.DeleteFunc(xids, now.shows)
		return len(xids) == 0, nil
	}, func() {
		s.log.Info("waiting for a logged transaction to become visible; it may be waiting for a synchronous standby", "xid", xids[0])
	})
}
