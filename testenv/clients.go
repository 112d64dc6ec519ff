package testenv

import (
	"context"
	"path/filepath"
)

var mysqlClientTool = tool{program: "mysqlbinlog", need: "MySQL 8.4's client programs", conda: "mysql-client=8.4.2", check: mysqlTool.check}

// Client returns the path of one of the server's own programs, such as psql.
func (p *Postgres) Client(program string) string { return filepath.Join(p.bin, program) }

// MySQLClient returns the path of mysql or mysqlbinlog, installing them if need be.
func MySQLClient(ctx context.Context, program string) (string, error) {
	path, err := mysqlClientTool.find(ctx)
	return filepath.Join(filepath.Dir(path), program), err
}
