package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// tool is a program and the ways to get it.
type tool struct {
	program string // its name on PATH
	need    string // what to install, for a person
	conda   string // conda-forge package=version, if there is one
	debian  string // Debian packages, if there are any
	// debianDirs is a glob of the folders off PATH in which Debian puts the program.
	debianDirs string
	// check, if set, says why a copy will not do.
	check func(ctx context.Context, path string) error
}

// Tool returns the path of a development tool, installing it if need be.
func Tool(ctx context.Context, name string) (string, error) {
	switch name {
	case linterTool.program:
		return linterTool.find(ctx)
	case denoTool.program:
		return denoTool.find(ctx)
	case helmTool.program:
		return helmTool.find(ctx)
	case "promtool":
		return findPromtool(ctx)
	case goreleaserTool.program:
		return goreleaserTool.find(ctx)
	case "ruff", "mypy":
		return pythonLinters.find(ctx, name)
	}
	return "", fmt.Errorf("unknown tool %q: the tools are %s, deno, ruff, mypy, helm, promtool and goreleaser", name, linterTool.program)
}

var pythonLinters = virtualenv{"python-linters", []string{"ruff==0.17.8", "mypy==2.5.0"}}

var (
	helmTool       = tool{program: "helm", need: "Helm", conda: "kubernetes-helm=4.2.0"}
	goreleaserTool = tool{program: "goreleaser", need: "GoReleaser 2", conda: "goreleaser=2.11.2"}
)

var linterTool = tool{
	program: "golangci-lint",
	need:    "golangci-lint 2",
	conda:   "golangci-lint=2.12.2",
	check: func(ctx context.Context, path string) error {
		version, err := command{path: path, args: []string{"version"}}.run(ctx)
		// Builds from source have no version number, so refuse only what is known to be too old.
		if regexp.MustCompile(`has version v?1\.`).MatchString(version) {
			return errors.New("version 1 cannot read .golangci.yml")
		}
		return err
	},
}

// find returns the program's path with symlinks resolved, so that its siblings lie beside it.
func (t tool) find(ctx context.Context) (string, error) {
	path, rejected := t.firstUsable(ctx, t.systemDirs())
	if path != "" {
		return path, nil
	}
	path, err := t.install(ctx)
	if err == nil {
		return path, nil
	}
	return "", errors.Join(fmt.Errorf("no usable %s: %w", t.program, err), rejected, errors.New(t.advice()))
}

func (t tool) systemDirs() []string {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	versioned, _ := filepath.Glob(t.debianDirs) // fails only on a malformed pattern
	slices.Reverse(versioned)                   // newest first
	return append(dirs, versioned...)
}

// firstUsable returns the first copy in dirs that will do, or else why each was passed over.
func (t tool) firstUsable(ctx context.Context, dirs []string) (path string, rejected error) {
	for _, dir := range dirs {
		if _, err := exec.LookPath(filepath.Join(dir, t.program)); err != nil || !filepath.IsAbs(dir) {
			continue
		}
		path, err := t.in(ctx, dir)
		if err == nil {
			return path, nil
		}
		rejected = errors.Join(rejected, err)
	}
	return "", rejected
}

// in returns the copy in dir, if it will do.
func (t tool) in(ctx context.Context, dir string) (string, error) {
	path, err := filepath.Abs(filepath.Join(dir, t.program))
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil && t.check != nil {
		err = t.check(ctx, resolved)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return resolved, nil
}

func (t tool) advice() string {
	ways := []string{fmt.Sprintf("put %s on PATH", t.need)}
	if t.conda != "" {
		ways = append(ways, fmt.Sprintf("install micromamba, mamba or conda, which will then fetch %s from conda-forge", t.conda))
	}
	if t.debian != "" {
		ways = append(ways, "run: sudo apt-get install "+t.debian)
	}
	return "To fix this, " + strings.Join(ways, "; or ")
}
