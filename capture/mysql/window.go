package mysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"lakefeed/capture"
	"lakefeed/checkpoint"
)

const (
	rdsRetentionFix = "CALL mysql.rds_set_configuration('binlog retention hours', 168);"
	// shortRetention is less than a weekend's outage.
	shortRetention = 72 * time.Hour
)

// retention is how long the server keeps a log file after its last event.
type retention struct {
	// period is nil if the server keeps it for ever, or does not tell.
	period *time.Duration
	rds    bool
}

func (r retention) fix(mariadb bool) string {
	switch {
	case r.rds:
		return rdsRetentionFix
	case mariadb:
		return "SET GLOBAL binlog_expire_logs_seconds = 604800; and put that in the server's configuration"
	}
	return "SET PERSIST binlog_expire_logs_seconds = 604800; (on Cloud SQL, raise the days of transaction logs to retain)"
}

func (c *conn) retention() (r retention, err error) {
	settings, err := c.variables(`SHOW GLOBAL VARIABLES WHERE variable_name IN ('basedir', 'binlog_expire_logs_seconds', 'binlog_expire_logs_auto_purge')`)
	if err != nil {
		return r, err
	}
	if r.rds = strings.HasPrefix(settings["basedir"], "/rdsdbbin/"); !r.rds {
		if seconds, _ := strconv.ParseInt(settings["binlog_expire_logs_seconds"], 10, 64); seconds > 0 && settings["binlog_expire_logs_auto_purge"] != "OFF" {
			r.period = new(time.Duration(seconds) * time.Second)
		}
		return r, nil
	}
	// RDS ignores that variable. With no setting of its own it purges at once.
	rows, err := c.query("SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'")
	if len(rows) > 0 {
		hours, _ := strconv.Atoi(rows[0][0])
		r.period = new(time.Duration(hours) * time.Hour)
	}
	if isDenied(err) || isMissing(err) {
		err = nil
	}
	return r, err
}

func (k *checker) checkRetention() error {
	switch r, err := k.retention(); {
	case err != nil:
		return err
	case r.rds && r.period == nil:
		k.warn("source", "RDS purges the binary log within minutes unless it is told otherwise, and the user may not see whether it was",
			rdsRetentionFix+" "+k.grant("SELECT", "mysql.rds_configuration"))
	case r.period != nil && *r.period < shortRetention:
		k.warn("source", fmt.Sprintf("the binary log is kept for %s, and a longer outage loses the position", r.period), r.fix(k.mariadb))
	}
	return nil
}

// Window counts from the end of the offset's file, as the server does.
func (s *source) Window(ctx context.Context, offset checkpoint.Position, at time.Time) (w capture.Window, err error) {
	h, err := s.history(ctx)
	if err != nil {
		return w, err
	}
	var r retention
	if err := s.with(ctx, func(c *conn) (err error) { r, err = c.retention(); return err }); err != nil {
		return w, fmt.Errorf("read the source's settings: %w", err)
	}
	p, ended := offset.(*position), at // on another server the file is not known
	if i := slices.IndexFunc(h.files, func(end place) bool { return end.file == p.place.file }); i >= 0 && p.server == h.identity {
		first, err := h.created(h.files[0].file)
		if ended = time.Now(); err == nil && i+1 < len(h.files) {
			var next int64
			next, err = h.created(h.files[i+1].file)
			ended = time.Unix(next, 0)
		}
		if err != nil {
			return w, err
		}
		w.Behind, w.BehindBytes = new(max(at.Sub(time.Unix(first, 0)), 0)), new(int64(p.place.offset))
		for _, end := range h.files[:i] {
			*w.BehindBytes += int64(end.offset)
		}
	}
	if w.Widen = r.fix(h.mariadb); r.period != nil && *r.period > 0 {
		w.Limit, w.Left = r.period, new(max(*r.period-time.Since(ended), 0))
	}
	return w, nil
}
