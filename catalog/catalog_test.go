package catalog

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"lakefeed/testenv"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSQLiteInAFolder(t *testing.T) {
	contract(t, Options{Warehouse: filepath.Join(t.TempDir(), "a läke")})
}

func TestPostgresWithMinIO(t *testing.T) {
	postgres, err := testenv.StartPostgres(t.Context(), testenv.PostgresOptions{})
	must(t, err)
	t.Cleanup(postgres.Stop)
	minio, err := testenv.StartMinIO(t.Context())
	must(t, err)
	t.Cleanup(minio.Stop)
	must(t, minio.CreateBucket(t.Context(), "lake"))
	contract(t, Options{Warehouse: "s3://lake/path/", URL: postgres.URL("postgres"), Properties: map[string]string{
		"s3.endpoint": minio.Endpoint, "s3.access-key-id": minio.AccessKey, "s3.secret-access-key": minio.SecretKey}})
}

// contract is what every catalog and storage must do.
func contract(t *testing.T, o Options) {
	if _, err := Open(t.Context(), o); !errors.Is(err, ErrNotFound) {
		t.Fatalf("opening a catalog that does not exist gave %v", err)
	}
	o.Create = true
	c, err := Open(t.Context(), o)
	must(t, err)
	defer c.Close()
	must(t, c.Probe(t.Context()))

	name := Name{"shop", "größe"}
	if _, err := c.Load(t.Context(), name); !errors.Is(err, ErrNotFound) {
		t.Fatalf("loading a table that does not exist gave %v", err)
	}
	created, err := c.Create(t.Context(), name, iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64}), nil)
	must(t, err)
	outcomes(t, c, name)
	files(t, c, created.Location())
}

func outcomes(t *testing.T, c *Catalog, name Name) {
	// Each change is a snapshot, on the condition that main has none.
	change := func(id int64) Change {
		current, err := c.Load(t.Context(), name)
		must(t, err)
		snapshot := &table.Snapshot{SnapshotID: id, SequenceNumber: 1, TimestampMs: current.LastUpdatedMillis(), ManifestList: "list", Summary: &table.Summary{Operation: table.OpAppend}}
		return Change{
			Requirements: []table.Requirement{table.AssertRefSnapshotID("main", nil)},
			Updates:      []table.Update{table.NewAddSnapshotUpdate(snapshot), table.NewSetSnapshotRefUpdate("main", id, table.BranchRef, 0, 0, 0)},
			Landed:       func(m table.Metadata) bool { return m.SnapshotByID(id) != nil },
		}
	}
	broken := change(3)
	broken.Updates = broken.Updates[1:]
	for i, test := range []struct {
		change Change
		want   Outcome
	}{{broken, Unknown}, {change(1), Landed}, {change(1), Landed}, {change(2), Conflicted}} {
		metadata, got, err := c.Commit(t.Context(), name, test.change)
		if got != test.want || (err != nil) != (got == Unknown) || got != Unknown && metadata.CurrentSnapshot().SnapshotID != 1 {
			t.Errorf("commit %d has outcome %d and error %v, want %d", i, got, err, test.want)
		}
	}
}

func files(t *testing.T, c *Catalog, folder string) {
	storage := c.Files(t.Context())
	list := func(prefix string) (found []string) {
		must(t, c.List(t.Context(), folder+"/data", prefix, func(location string, written time.Time) {
			if found = append(found, location); time.Since(written).Abs() > time.Hour {
				t.Errorf("%s was written at %s", location, written)
			}
		}))
		return found
	}
	if found := list(""); found != nil {
		t.Errorf("a folder that does not exist lists %q", found)
	}
	for _, size := range []int{1, partSize, 2*partSize + 1} {
		content := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		location := folder + "/data/file"

		aborted, err := c.CreateFile(t.Context(), location)
		must(t, err)
		_, err = aborted.Write(content)
		must(t, err)
		aborted.Abort()
		if _, err := storage.Open(location); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("an aborted file of %d bytes opens with %v", size, err)
		}

		must(t, c.WriteFile(t.Context(), location, content))
		last := make([]byte, 1)
		must(t, c.ReadRange(t.Context(), location, int64(size-1), last))
		if last[0] != content[size-1] || !slices.Equal(list("fi"), []string{location}) || list("x") != nil {
			t.Errorf("a file of %d bytes ends in %v and is listed as %q", size, last, list(""))
		}
		f, err := storage.Open(location)
		must(t, err)
		read, err := io.ReadAll(f)
		must(t, errors.Join(err, f.Close(), storage.Remove(location), storage.Remove(location)))
		if !bytes.Equal(read, content) {
			t.Fatalf("a file of %d bytes came back different, with %d", size, len(read))
		}
	}
}
