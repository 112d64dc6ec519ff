#!/bin/sh
# Writes the shell completions into the given folder, for the release packages. Run it from the repository's root.
set -eu
export CGO_ENABLED=0

mkdir -p "$1"
for shell in bash zsh fish; do
	go run ./cmd/lakefeed completion "$shell" >"$1/lakefeed.$shell"
done
