package testenv

import (
	"context"
	"fmt"
	"slices"
)

// StartReplica starts a read-only replica of m, with more settings if given. It
// replays m's whole log, of which nothing may be purged. The caller stops it.
func (m *MySQL) StartReplica(ctx context.Context, settings ...string) (*MySQL, error) {
	opts := m.options
	opts.Settings = slices.Concat(opts.Settings, []string{"read-only"}, settings)
	replica, err := startMySQL(ctx, opts, m.password)
	if err != nil {
		return nil, err
	}
	change := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %d, SOURCE_USER = 'admin', SOURCE_PASSWORD = '%s', SOURCE_SSL = 1"
	if opts.MariaDB {
		change = "CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %d, MASTER_USER = 'admin', MASTER_PASSWORD = '%s', MASTER_USE_GTID = slave_pos"
	} else if opts.GTIDs {
		change += ", SOURCE_AUTO_POSITION = 1"
	}
	if err := replica.Exec(ctx, fmt.Sprintf(change, loopback, m.server.port, m.password), "START REPLICA"); err != nil {
		replica.Stop()
		return nil, fmt.Errorf("start a replica: %w", err)
	}
	return replica, nil
}

// AwaitReplica waits until a replica has applied all that m has logged.
func (m *MySQL) AwaitReplica(ctx context.Context, replica *MySQL) error {
	status, wait := "SHOW BINARY LOG STATUS", "source_pos_wait"
	if m.options.MariaDB {
		status, wait = "SHOW MASTER STATUS", "master_pos_wait"
	}
	end, err := m.row(ctx, status)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return poll(ctx, func(ctx context.Context) error {
		reached, err := replica.row(ctx, fmt.Sprintf("SELECT coalesce(%s('%s', %s, 1), -1) >= 0", wait, end[0], end[1]))
		if err == nil && reached[0] != "1" {
			return fmt.Errorf("the replica has not reached %s:%s", end[0], end[1])
		}
		return err
	})
}

// Promote makes a replica forget its source and take writes, with whatever it has applied.
func (m *MySQL) Promote(ctx context.Context) error {
	return m.Exec(ctx, "STOP REPLICA", "RESET REPLICA ALL", "SET GLOBAL read_only = OFF")
}

func (m *MySQL) row(ctx context.Context, sql string) ([]string, error) {
	conn, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	result, err := conn.Execute(sql)
	if err != nil {
		return nil, err
	}
	row := make([]string, result.ColumnNumber())
	for i := range row {
		if row[i], err = result.GetString(0, i); err != nil {
			return nil, err
		}
	}
	return row, nil
}
