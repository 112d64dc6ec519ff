// Command importcheck owns the rule that the module's imports run one way. Run from the module's
// root, it reports every import outside test files that breaks the rule.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

func main() {
	problems, err := checkModule(".")
	if err != nil {
		problems = []string{err.Error()}
	}
	for _, problem := range problems {
		fmt.Fprintln(os.Stderr, "importcheck:", problem)
	}
	if len(problems) > 0 {
		os.Exit(1)
	}
}

func checkModule(dir string) ([]string, error) {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	list.Dir, list.Stderr = dir, os.Stderr
	output, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	var problems []string
	for line := range strings.Lines(string(output)) {
		paths := strings.Fields(line)
		problems = append(problems, check(paths[0], paths[1:])...)
	}
	return problems, nil
}
