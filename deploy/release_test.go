//go:build trino

package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"

	"lakefeed/testenv"
)

const version = "1.2.3"

func TestReleasePackagesRunTheMainJob(t *testing.T) {
	dist := releaseForHost(t)
	postgres := startPostgres(t)

	t.Run("archive", func(t *testing.T) {
		folder := publicFolder(t)
		archive := fmt.Sprintf("lakefeed_%s_%s_%s.tar.gz", version, runtime.GOOS, runtime.GOARCH)
		output(t, exec.Command("tar", "-xzf", filepath.Join(dist, archive), "-C", folder))
		wantCompletions(t, folder, "completions/lakefeed.bash", "completions/lakefeed.zsh", "completions/lakefeed.fish")
		wantText(t, runMainJob(t, filepath.Join(folder, "lakefeed"), postgres, "archive"), version)
	})
	if runtime.GOOS != "linux" {
		return
	}
	t.Run("deb", func(t *testing.T) {
		folder := publicFolder(t)
		deb := filepath.Join(dist, fmt.Sprintf("lakefeed_%s_%s.deb", version, runtime.GOARCH))
		output(t, exec.Command("dpkg-deb", "--extract", deb, folder))
		wantCompletions(t, filepath.Join(folder, "usr/share"),
			"bash-completion/completions/lakefeed", "zsh/vendor-completions/_lakefeed", "fish/vendor_completions.d/lakefeed.fish")
		wantText(t, runMainJob(t, filepath.Join(folder, "usr/bin/lakefeed"), postgres, "deb"), version)
	})
}

// The clone has what is committed, so this also finds a file that .gitignore hides by mistake.
func TestInstallFromACloneRunsTheMainJob(t *testing.T) {
	root, err := filepath.Abs("..")
	must(t, err)
	clone, bin := t.TempDir(), publicFolder(t)
	output(t, exec.Command("git", "clone", "--depth=1", "file://"+root, clone))
	install := exec.Command("go", "install", "./cmd/lakefeed")
	install.Dir, install.Env = clone, append(os.Environ(), "GOBIN="+bin)
	output(t, install)
	must(t, os.RemoveAll(clone))
	wantText(t, runMainJob(t, filepath.Join(bin, "lakefeed"), startPostgres(t), "clone"), "lakefeed")
}

// releaseForHost runs GoReleaser for this machine's target alone, since any other would compile
// every dependency again. It returns the folder of the packages.
func releaseForHost(t *testing.T) string {
	t.Helper()
	config, err := os.ReadFile("../.goreleaser.yaml")
	must(t, err)
	targets := regexp.MustCompile(`targets: \[.*\]`)
	host := runtime.GOOS + "_" + runtime.GOARCH
	if wantText(t, string(targets.Find(config)), host); t.Failed() {
		t.FailNow()
	}
	folder := t.TempDir()
	dist, file := filepath.Join(folder, "dist"), filepath.Join(folder, "goreleaser.yaml")
	config = fmt.Appendf(targets.ReplaceAll(config, []byte("targets: ["+host+"]")), "\ndist: %q\n", dist)
	must(t, os.WriteFile(file, config, 0o600))

	release := tool(t, "goreleaser", "release", "--snapshot", "--config", file)
	release.Dir, release.Env = "..", append(os.Environ(), "VERSION="+version)
	output(t, release)
	return dist
}

// publicFolder returns a scratch folder that another user can enter, which t.TempDir is not.
func publicFolder(t *testing.T) string {
	t.Helper()
	folder, err := os.MkdirTemp("", "lakefeed-install-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(folder) })
	must(t, os.Chmod(folder, 0o755))
	return folder
}

func wantCompletions(t *testing.T, folder, bash, zsh, fish string) {
	t.Helper()
	for name, want := range map[string]string{bash: "__start_lakefeed", zsh: "#compdef lakefeed", fish: "complete -c lakefeed"} {
		script, err := os.ReadFile(filepath.Join(folder, name))
		must(t, err)
		wantText(t, string(script), want)
	}
}

// runMainJob loads a table and follows a change to it, as a user who is not root, in that user's
// home folder. It returns what the binary says its version is.
func runMainJob(t *testing.T, binary string, postgres *testenv.Postgres, name string) string {
	t.Helper()
	user, err := testenv.NewUser()
	must(t, err)
	defer user.Close()
	run := func(program string, args ...string) string {
		t.Helper()
		printed, err := user.Run(t.Context(), program, args...)
		must(t, err)
		return printed
	}
	if run("id", "-u") == "0\n" {
		t.Fatal("the user is root")
	}

	source := newDatabase(t, postgres, name)
	for _, step := range []struct{ sql, want string }{
		{"CREATE TABLE orders (id int PRIMARY KEY, state text); INSERT INTO orders VALUES (1, 'placed')", "placed"},
		{"UPDATE orders SET state = 'shipped'", "shipped"},
	} {
		source.exec(t, step.sql)
		run(binary, "run", "--once", "--source", source.url, "--name", name)
		wantText(t, run(binary, "show", "public.orders", "--name", name), step.want, "1 row shown")
	}
	return run(binary, "--version")
}
