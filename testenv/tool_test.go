package testenv

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

var widget = tool{program: "widget", need: "Widget 2", conda: "widget=2.1", debian: "widget-server"}

// machine is a PATH with nothing but fake programs on it, and an empty tools folder.
type machine struct {
	t                *testing.T
	root, bin, tools string
}

func newMachine(t *testing.T) machine {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	m := machine{t: t, root: root, bin: filepath.Join(root, "bin"), tools: filepath.Join(root, "tools")}
	t.Setenv("PATH", m.bin)
	t.Setenv("LAKEFEED_TOOLS", m.tools)
	t.Setenv("LAKEFEED_TEST_POSTGRES_BIN", "")
	return m
}

// program writes a script that notes its call and then runs body.
func (m machine) program(name, body string) string {
	path := filepath.Join(m.root, name)
	script := fmt.Sprintf("#!/bin/sh\nset -e\nPATH=/usr/bin:/bin\necho \"${0##*/} $*\" >>'%s/calls'\n%s\n", m.root, body)
	must(m.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(m.t, os.WriteFile(path, []byte(script), 0o755))
	return path
}

// createsWidget is the body of a conda tool. Like the real ones, it refuses a prefix that exists.
const createsWidget = `mkdir "$5" "$5/bin"; touch "$5/bin/widget"; chmod +x "$5/bin/widget"`

func (m machine) prefix() string { return filepath.Join(m.tools, "widget-2.1") }

func (m machine) wantFound(tool tool, want string) {
	m.t.Helper()
	if got, err := tool.find(m.t.Context()); got != want {
		m.t.Fatalf("found %q, %v; want %s", got, err, want)
	}
}

func (m machine) wantCalls(want ...string) {
	m.t.Helper()
	got, err := os.ReadFile(filepath.Join(m.root, "calls"))
	if !errors.Is(err, fs.ErrNotExist) {
		must(m.t, err)
	}
	if strings.TrimSpace(string(got)) != strings.Join(want, "\n") {
		m.t.Fatalf("the calls were %q, want %q", got, want)
	}
}

func (m machine) createCall(conda string) string {
	return conda + " create --yes --quiet --prefix " + m.prefix() + " --override-channels --channel conda-forge widget=2.1"
}

func TestFindPrefersPathAndResolvesLinks(t *testing.T) {
	m := newMachine(t)
	m.program("bin/micromamba", createsWidget)
	target := m.program("opt/widget", "")
	must(t, os.Symlink(target, filepath.Join(m.bin, "widget")))
	m.wantFound(widget, target)
	m.wantCalls()
}

func TestFindTakesTheNewestOfDebiansFolders(t *testing.T) {
	m := newMachine(t)
	versioned := widget
	versioned.debianDirs = filepath.Join(m.root, "lib/*/bin")
	m.program("lib/15/bin/widget", "")
	m.wantFound(versioned, m.program("lib/16/bin/widget", ""))
}

func TestInstallUsesTheFirstCondaToolOnce(t *testing.T) {
	installers := []string{"micromamba", "mamba", "conda", "apt-get"}
	for i, first := range installers[:3] {
		t.Run(first, func(t *testing.T) {
			m := newMachine(t)
			for _, name := range installers[i:] {
				m.program("bin/"+name, createsWidget)
			}
			var racers errgroup.Group
			for range 4 {
				racers.Go(func() error {
					_, err := widget.find(t.Context())
					return err
				})
			}
			must(t, racers.Wait())
			must(t, os.RemoveAll(m.bin)) // a cached install needs no installer
			m.wantFound(widget, filepath.Join(m.prefix(), "bin/widget"))
			m.wantCalls(m.createCall(first))
		})
	}
}

func TestInstallStartsOverAfterAnInterruption(t *testing.T) {
	m := newMachine(t)
	m.program("bin/micromamba", createsWidget+"; echo half way; kill -9 $$")
	_, err := widget.find(t.Context())
	wantError(t, err, "install widget=2.1", "half way")

	m.program("bin/micromamba", createsWidget)
	m.wantFound(widget, filepath.Join(m.prefix(), "bin/widget"))
	m.wantCalls(m.createCall("micromamba"), m.createCall("micromamba"))
}

func TestOnlyRootFallsBackOnDebian(t *testing.T) {
	m := newMachine(t)
	installed := filepath.Join(m.bin, "widget")
	m.program("bin/apt-get", fmt.Sprintf(`[ "$1" = update ] || cp "$0" '%s'`, installed))
	if os.Geteuid() == 0 {
		m.wantFound(widget, installed)
		m.wantCalls("apt-get update", "apt-get install --yes --no-install-recommends widget-server")
		return
	}
	_, err := widget.find(t.Context())
	wantError(t, err, "sudo apt-get install widget-server")
	m.wantCalls()
}

func TestFindSaysWhatToInstall(t *testing.T) {
	m := newMachine(t)
	old := m.program("bin/widget", "")
	picky := widget
	picky.check = func(context.Context, string) error { return errors.New("too old") }
	_, err := picky.find(t.Context())
	wantError(t, err, old+": too old", "put Widget 2 on PATH", "micromamba, mamba or conda", "widget=2.1", "apt-get install widget-server")
}

func TestInstallRefusesAnUnsafeToolsFolder(t *testing.T) {
	m := newMachine(t)
	m.program("bin/micromamba", createsWidget)
	must(t, os.Symlink(m.bin, m.tools))
	_, err := widget.find(t.Context())
	wantError(t, err, "must be a folder")

	must(t, errors.Join(os.Remove(m.tools), os.Mkdir(m.tools, 0o755), os.Chmod(m.tools, 0o777)))
	_, err = widget.find(t.Context())
	wantError(t, err, "no one else can write", "LAKEFEED_TOOLS")
	m.wantCalls()
}

func TestPostgresFolderMustBeRecentAndComplete(t *testing.T) {
	m := newMachine(t)
	bin := filepath.Dir(m.program("pg/initdb", ""))
	t.Setenv("LAKEFEED_TEST_POSTGRES_BIN", bin)

	m.program("pg/postgres", "echo 'postgres (PostgreSQL) 13.9'")
	_, err := findPostgres(t.Context(), nil, oldestPostgres)
	wantError(t, err, "LAKEFEED_TEST_POSTGRES_BIN", "13.9", "14 or newer")

	m.program("pg/postgres", "echo 'postgres (PostgreSQL) 18beta1'")
	_, err = findPostgres(t.Context(), nil, oldestPostgres)
	wantError(t, err, "pg_basebackup")

	m.program("pg/pg_basebackup", "")
	if got, err := findPostgres(t.Context(), nil, oldestPostgres); got != bin {
		t.Errorf("found %q, %v; want %s", got, err, bin)
	}
}

func TestToolRefusesAnOldLinterAndUnknownNames(t *testing.T) {
	m := newMachine(t)
	m.program("bin/golangci-lint", "echo golangci-lint has version v1.64.8")
	_, err := Tool(t.Context(), "golangci-lint")
	wantError(t, err, "version 1 cannot", linterTool.conda)
	_, err = Tool(t.Context(), "widget")
	wantError(t, err, `unknown tool "widget"`)
}
