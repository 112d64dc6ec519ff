package sqlserver

import (
	"context"
	"fmt"
	"time"

	"lakefeed/capture"
	"lakefeed/checkpoint"
)

func (s *source) oldestCommit(ctx context.Context, now clock) (time.Time, error) {
	var wall time.Time
	err := one(ctx, s.db, "SELECT TOP (1) tran_end_time FROM cdc.lsn_time_mapping ORDER BY start_lsn", nil, &wall)
	return now.instant(wall), err
}

func (s *source) Seek(ctx context.Context, at time.Time) (checkpoint.Position, error) {
	head, err := s.head(ctx)
	if err != nil {
		return nil, err
	}
	if at.IsZero() {
		state, err := readCaptureState(ctx, s.db, head)
		if err != nil || !state.firstStart().known() {
			return head, err
		}
		return state.firstStart().previous(), nil
	}
	now, err := readClock(ctx, s.db)
	if err != nil {
		return nil, err
	}
	oldest, err := s.oldestCommit(ctx, now)
	if err != nil {
		return nil, err
	}
	if at.Before(oldest) {
		return nil, fmt.Errorf("the change tables reach back only to %s", oldest.Format(time.RFC3339Nano))
	}
	if now.offset != 0 {
		s.log.Warn("the server logs local times with no zone, so source.start is taken at its present offset from UTC", "offset", now.offset.String())
	}
	var first lsn
	err = one(ctx, s.db, "SELECT sys.fn_cdc_map_time_to_lsn('smallest greater than or equal', CONVERT(datetime, @p1))",
		[]any{at.UTC().Add(now.offset).Format(datetimeLayout)}, &first)
	if err != nil || !first.known() {
		return head, err
	}
	return first.previous(), nil
}

// Window knows the retention only if the user may read it in msdb.
func (s *source) Window(ctx context.Context, _ checkpoint.Position, at time.Time) (capture.Window, error) {
	w := capture.Window{Widen: "raise the minutes of EXEC sys.sp_cdc_change_job @job_type = N'cleanup', @retention = ..."}
	now, err := readClock(ctx, s.db)
	if err != nil {
		return w, err
	}
	oldest, err := s.oldestCommit(ctx, now)
	if err != nil {
		return w, err
	}
	w.Behind = new(max(at.Sub(oldest), 0))
	minutes, err := collect(ctx, s.db, "SELECT retention FROM msdb.dbo.cdc_jobs WHERE database_id = DB_ID() AND job_type = 'cleanup'", nil,
		func(n *int64) []any { return []any{n} })
	if err != nil && number(err) == 0 {
		return w, err
	}
	if len(minutes) > 0 {
		w.Limit = new(time.Duration(minutes[0]) * time.Minute)
		w.Left = new(max(*w.Limit-max(now.instant(now.wall).Sub(at), 0), 0))
	}
	return w, nil
}
