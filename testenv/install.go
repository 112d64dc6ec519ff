package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// completeMarker is written last. A conda prefix has its own path built in, so it cannot be made
// elsewhere and renamed into place.
const completeMarker = ".lakefeed-complete"

// install returns the pinned copy of the program, or Debian's, fetching it unless an earlier run did.
func (t tool) install(ctx context.Context) (string, error) {
	dir, err := toolsDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(dir, strings.ReplaceAll(t.conda, "=", "-"))
	if !isComplete(prefix) {
		// One lock for all tools, since installers share their package cache.
		release, err := lock(ctx, filepath.Join(dir, "lock"))
		if err != nil {
			return "", err
		}
		defer release()
	}
	if !isComplete(prefix) { // the lock's last holder may have done the work
		conda, ok := findConda()
		if !ok || t.conda == "" {
			return t.installDebian(ctx)
		}
		if err := t.installConda(ctx, conda, prefix); err != nil {
			return "", err
		}
	}
	return t.in(ctx, filepath.Join(prefix, "bin"))
}

func isComplete(prefix string) bool {
	_, err := os.Stat(filepath.Join(prefix, completeMarker))
	return err == nil
}

func findConda() (string, bool) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

func (t tool) installConda(ctx context.Context, conda, prefix string) error {
	fmt.Fprintf(os.Stderr, "testenv: installing %s in %s\n", t.conda, prefix)
	if err := os.RemoveAll(prefix); err != nil { // what an interrupted install left
		return err
	}
	// The umask keeps the files readable by a server that runs as another user.
	create := command{path: "/bin/sh", args: []string{
		"-c", `umask 022 && exec "$@"`, "sh",
		conda, "create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge", t.conda,
	}}
	if _, err := create.run(ctx); err != nil {
		return fmt.Errorf("install %s with %s: %w", t.conda, conda, err)
	}
	return os.WriteFile(filepath.Join(prefix, completeMarker), nil, 0o644)
}

func (t tool) installDebian(ctx context.Context) (string, error) {
	apt, err := exec.LookPath("apt-get")
	if err != nil || t.debian == "" || os.Geteuid() != 0 {
		return "", errors.New("nothing here can install it")
	}
	if path, _ := t.firstUsable(ctx, t.systemDirs()); path != "" { // installed while we waited for the lock
		return path, nil
	}
	fmt.Fprintf(os.Stderr, "testenv: installing Debian's %s\n", t.debian)
	env := append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	for _, args := range [][]string{{"update"}, append([]string{"install", "--yes", "--no-install-recommends"}, strings.Fields(t.debian)...)} {
		if _, err := (command{path: apt, args: args, env: env, stopSignal: syscall.SIGTERM}).run(ctx); err != nil {
			return "", err
		}
	}
	path, rejected := t.firstUsable(ctx, t.systemDirs())
	if path == "" {
		return "", errors.Join(fmt.Errorf("the Debian package %s did not provide it", t.debian), rejected)
	}
	return path, nil
}

// toolsDir returns the folder that keeps installs. It is outside the home folder because root's is
// closed to the user that PostgreSQL runs as. Anyone can create that name first and we run what is
// inside, hence the checks.
func toolsDir() (string, error) {
	dir := os.Getenv("LAKEFEED_TOOLS")
	if dir == "" {
		dir = fmt.Sprintf("/var/tmp/lakefeed-tools-%d", os.Geteuid())
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return "", err
		}
		if err := os.Chmod(dir, 0o755); err != nil { // whatever the umask
			return "", err
		}
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	if !info.IsDir() || owner != os.Geteuid() || info.Mode().Perm()&0o022 != 0 {
		return "", fmt.Errorf("%s (owner %d, mode %s) must be a folder that user %d owns and no one else can write: "+
			"fix it, or set LAKEFEED_TOOLS to another", dir, owner, info.Mode(), os.Geteuid())
	}
	return dir, nil
}

// lock takes an exclusive lock, which the kernel releases if its holder dies.
func lock(ctx context.Context, path string) (release func(), err error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	release = func() { file.Close() }
	var result error
	err = poll(ctx, func(context.Context) error {
		if result = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(result, syscall.EWOULDBLOCK) {
			return errors.New("another install holds it")
		}
		return nil
	})
	if err != nil || result != nil {
		release()
		return nil, fmt.Errorf("lock %s: %w", path, cmp.Or(err, result))
	}
	return release, nil
}
