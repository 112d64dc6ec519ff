package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// findPromtool returns the promtool on PATH, or else Debian's: conda-forge's Prometheus has none.
func findPromtool(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("promtool"); err == nil {
		return path, nil
	}
	dir, err := installBundle(ctx, "promtool", nil, func(dir string) error {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		// Unpacked, since installing the package would start a server. From Debian 13, promtool has its own.
		const script = `if [ "$(id -u)" = 0 ]; then apt-get update; fi
			apt-get download promtool || apt-get download prometheus
			dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool
			rm ./*.deb`
		_, err := command{path: "/bin/sh", args: []string{"-ec", script}, dir: dir}.run(ctx)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("no usable promtool: %w\nTo fix this, put Prometheus's promtool on PATH", err)
	}
	return filepath.Join(dir, "usr", "bin", "promtool"), nil
}
