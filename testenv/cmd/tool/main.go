// Command tool runs a development tool, installing it first if need be:
//
//	go run ./testenv/cmd/tool golangci-lint run
package main

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"lakefeed/testenv"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: tool name [argument ...]")
		os.Exit(2)
	}
	path, err := testenv.Tool(context.Background(), os.Args[1])
	if err == nil {
		err = syscall.Exec(path, os.Args[1:], os.Environ())
	}
	fmt.Fprintln(os.Stderr, "tool:", err)
	os.Exit(1)
}
