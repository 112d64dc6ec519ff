package main

import (
	"context"
	"log/slog"
	"strings"

	"lakefeed/capture"
	"lakefeed/capture/mysql"
	"lakefeed/capture/oracle"
	"lakefeed/capture/postgres"
	"lakefeed/capture/sqlserver"
	"lakefeed/internal/config"
)

// driver is one kind of source.
type driver struct {
	checkURL func(url string) error
	open     func(ctx context.Context, url, pipeline string, log *slog.Logger) (capture.Source, error)
}

// drivers has an entry for each scheme that the configuration lets through.
var drivers = map[string]driver{
	"mysql":     {mysql.CheckURL, mysql.Open},
	"oracle":    {oracle.CheckURL, oracle.Open},
	"postgres":  {postgres.CheckURL, postgres.Open},
	"sqlserver": {sqlserver.CheckURL, sqlserver.Open},
}

func driverFor(url string) driver {
	scheme, _, _ := strings.Cut(url, "://")
	return drivers[scheme]
}

func (a *app) openSource(ctx context.Context, c *config.Config) (capture.Source, error) {
	source, err := driverFor(c.Source.URL).open(ctx, c.Source.URL, c.Name, a.log)
	if err != nil {
		return nil, capture.Problem{Subject: "source", Found: err.Error(),
			Fix: "check the host, database, user, password and TLS settings in source.url"}
	}
	return source, nil
}
