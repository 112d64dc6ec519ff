package main

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestGarbageStaysSmallBesideBuffers(t *testing.T) {
	const buffers, least = 256 << 20, 32 << 20
	pace(least)
	held := make([]byte, buffers)
	goal := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}}
	for tries := 0; ; tries++ { // the pace follows each collection, a moment later
		runtime.GC()
		time.Sleep(10 * time.Millisecond)
		if metrics.Read(goal); goal[0].Value.Uint64() < buffers+3*least {
			break
		}
		if tries == 1000 {
			t.Fatalf("with %d MiB of buffers the heap may grow to %d MiB", buffers>>20, goal[0].Value.Uint64()>>20)
		}
	}
	runtime.KeepAlive(held)
}
