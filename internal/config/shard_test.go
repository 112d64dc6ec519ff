package config

import (
	"fmt"
	"testing"
)

// Another rule would move tables between the shards of a running installation.
func TestShardsKeepTheirRule(t *testing.T) {
	got := ""
	for table := range 12 {
		for i := 1; i <= 3; i++ {
			if (Shard{i, 3}).Has(fmt.Sprint("public.t", table)) {
				got += fmt.Sprint(i)
			}
		}
	}
	if want := "133132332223"; got != want {
		t.Errorf("the tables go to %s, want %s", got, want)
	}
	if !(Shard{}).Has("public.t0") {
		t.Error("a pipeline with no shards lacks a table")
	}
}
