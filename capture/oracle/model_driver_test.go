package oracle

import (
	"context"
	"database/sql/driver"

	modeled "lakefeed/testenv/model/oracle"
)

// Package e2e builds this file into the binary too.
func init() {
	dial = func(ctx context.Context, c connector) (driver.Conn, error) {
		if c.service != modeled.Service {
			return dialOracle(ctx, c)
		}
		return modeled.Connector(c.driverURL()).Connect(ctx)
	}
}
