package checkpoint

import (
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"
)

// stored is format 1 as lakes hold it. It must decode in every later version.
var stored = map[string]string{
	"lakefeed.format":        "1",
	"lakefeed.pipeline":      "shop",
	"lakefeed.source":        "postgres:system=1,database=2",
	"lakefeed.source-table":  "public.orders",
	"lakefeed.offset":        "0/16B3748",
	"lakefeed.source-time":   "2026-01-02T03:04:05.000006Z",
	"lakefeed.source-schema": "2bb80d537b1da3e3",
	"lakefeed.commit-id":     "id",
	"lakefeed.exact":         "false",
	"lakefeed.nulled-values": "3",
	"lakefeed.load":          `{"base":7,"view":true,"cursor":"c","planned":true,"pending":["a","b"],"high":"0/16B4000","chunks":2,"rows":10,"estimated-rows":40}`,
}

func TestStoredFormat(t *testing.T) {
	want := &Checkpoint{Pipeline: "shop", Source: "postgres:system=1,database=2", Table: "public.orders", Offset: "0/16B3748",
		SourceTime: time.Date(2026, 1, 2, 3, 4, 5, 6000, time.UTC), Schema: SchemaID("secret"), CommitID: "id", Nulled: 3,
		Load: &Load{Base: 7, View: true, Cursor: "c", Planned: true, Pending: []string{"a", "b"}, High: "0/16B4000", Chunks: 2, Rows: 10, Estimate: 40}}
	if got, err := Decode(stored); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("decoded %+v, %v; want %+v", got, err, want)
	}
	if got := want.Encode(); !maps.Equal(got, stored) {
		t.Errorf("encoded %v, want %v", got, stored)
	}
}

func TestDamagedOrNewerCheckpointsAreRefused(t *testing.T) {
	for key, test := range map[string]struct{ value, message string }{
		keyFormat: {"2", "upgrade lakefeed"},
		keyOffset: {"", "damaged"},
		keyExact:  {"perhaps", "damaged"},
		keyLoad:   {"{", "damaged"},
	} {
		entries := maps.Clone(stored)
		entries[key] = test.value
		if _, err := Decode(entries); err == nil || !strings.Contains(err.Error(), test.message) {
			t.Errorf("%s=%q: got %v, want %q", key, test.value, err, test.message)
		}
	}
}
