//go:build !trino

package e2e

import "testing"

// compareInTrino is left out of the quick tests, which read with iceberg-go alone.
func compareInTrino(*testing.T, *lakeTable, [][]string) error { return nil }

func maintainInTrino(*testing.T, *lakeTable) {}
