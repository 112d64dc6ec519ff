package testenv

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

var mysqlTool = tool{
	program: "mysqld",
	need:    "MySQL 8.4",
	conda:   "mysql-server=8.4.2",
	check: func(ctx context.Context, path string) error {
		// MariaDB installs itself under this name too.
		version, err := command{path: path, args: []string{"--no-defaults", "--version"}}.run(ctx)
		if err == nil && !strings.Contains(version, "Ver 8.4.") {
			return fmt.Errorf("%q is not MySQL 8.4", strings.TrimSpace(version))
		}
		return err
	},
}

// mariadbTool takes Debian's core packages, which have the programs and no service.
var mariadbTool = tool{
	program:    "mariadbd",
	need:       "MariaDB",
	debian:     "mariadb-server-core mariadb-client-core",
	debianDirs: "/usr/sbin",
	check: func(_ context.Context, path string) error {
		_, err := os.Stat(mariadbInstaller(path))
		return err
	},
}

// mariadbInstaller returns the program that makes a data folder, where packages or MariaDB's own archives put it.
func mariadbInstaller(server string) string {
	home := filepath.Dir(filepath.Dir(server))
	script := filepath.Join(home, "scripts", "mariadb-install-db")
	if _, err := os.Stat(script); err == nil {
		return script
	}
	return filepath.Join(home, "bin", "mariadb-install-db")
}
