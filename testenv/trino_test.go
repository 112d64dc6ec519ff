//go:build trino

package testenv

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestTrino(t *testing.T) {
	ctx := t.Context()
	postgres, minio := startPostgres(t, PostgresOptions{TLS: true}), startMinIO(t)
	must(t, minio.CreateBucket(ctx, "lake"))
	catalogURL, err := postgres.CreateDatabase(ctx, "catalog")
	must(t, err)
	sourceURL, err := postgres.CreateDatabase(ctx, "shop")
	must(t, err)

	began := time.Now()
	trino, err := StartTrino(ctx, TrinoOptions{CatalogURL: catalogURL, Warehouse: "s3://lake/warehouse", MinIO: minio})
	must(t, err)
	defer trino.Stop()
	t.Logf("Trino started in %s", time.Since(began))

	query := func(t *testing.T, sql string) [][]string {
		t.Helper()
		rows, err := trino.Query(ctx, sql)
		must(t, err)
		return rows
	}
	wantRows := func(t *testing.T, sql string, want ...[]string) {
		t.Helper()
		if got := query(t, sql); !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("%s: got %q, want %q", sql, got, want)
		}
	}

	t.Run("compares the lake with its source", func(t *testing.T) {
		must(t, execPostgres(ctx, sourceURL, `CREATE TABLE items (id int, tags text[], net cidr);
			INSERT INTO items VALUES (1, '{a,b}', '10.0.0.0/8'), (2, NULL, NULL)`))
		must(t, trino.AttachPostgres(ctx, "source", sourceURL))
		query(t, "CREATE SCHEMA lake.shop")
		query(t, "CREATE TABLE lake.shop.items (id int, tags array(varchar), net varchar)")
		query(t, "INSERT INTO lake.shop.items VALUES (1, ARRAY['a', 'b'], '10.0.0.0/8')")

		const missing = "TABLE source.public.items EXCEPT ALL TABLE lake.shop.items"
		wantRows(t, missing, []string{"2", "NULL", "NULL"})
		query(t, "INSERT INTO lake.shop.items VALUES (2, NULL, NULL)")
		wantRows(t, missing)
		wantRows(t, "TABLE lake.shop.items EXCEPT ALL TABLE source.public.items")
		awaitValue(t, catalogURL, "SELECT catalog_name || ' ' || left(metadata_location, 19) FROM iceberg_tables", "lakefeed s3://lake/warehouse")

		query(t, "ALTER TABLE lake.shop.items EXECUTE expire_snapshots(retention_threshold => '0s')")
		query(t, "ALTER TABLE lake.shop.items EXECUTE remove_orphan_files(retention_threshold => '0s')")
		wantRows(t, `SELECT count(*) FROM lake.shop."items$snapshots"`, []string{"1"})
	})

	t.Run("loses nothing of a value", func(t *testing.T) {
		wantRows(t, `SELECT 9007199254740993, 1e-1 + 2e-1, 'é"😀', '', true, ARRAY[1, NULL],
			TIMESTAMP '2020-01-02 03:04:05.678901', current_timezone()`,
			[]string{"9007199254740993", "0.30000000000000004", `é"😀`, "", "true", "[1,null]", "2020-01-02 03:04:05.678901", "UTC"})
	})

	t.Run("reads every page", func(t *testing.T) {
		rows := query(t, "SELECT lpad(cast(n AS varchar), 1000, 'x') FROM UNNEST(sequence(1, 10000)) AS t(n)")
		if len(rows) != 10000 {
			t.Errorf("got %d rows, want 10000", len(rows))
		}
	})

	t.Run("reports errors", func(t *testing.T) {
		_, err := trino.Query(ctx, "TABLE nowhere.a.b")
		wantError(t, err, "CATALOG_NOT_FOUND", "nowhere")
		wantError(t, trino.AttachPostgres(ctx, "bad", "dbname=shop"), "postgres://")
		wantError(t, trino.AttachPostgres(ctx, "two words", sourceURL), "identifier")
		_, err = StartTrino(ctx, TrinoOptions{})
		wantError(t, err, "CatalogURL")
	})

	t.Run("stops an abandoned query", func(t *testing.T) {
		const endless = "SELECT sum(a * b + c) FROM UNNEST(sequence(1, 9999)) x(a), UNNEST(sequence(1, 9999)) y(b), UNNEST(sequence(1, 9999)) z(c)"
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		awaitState := func(want string) {
			must(t, poll(ctx, func(context.Context) error {
				rows := query(t, "SELECT coalesce(error_code, state) FROM system.runtime.queries WHERE query = '"+endless+"'")
				if len(rows) != 1 || rows[0][0] != want {
					return fmt.Errorf("the state is %q, want %s", rows, want)
				}
				return nil
			}))
		}
		queryCtx, abandon := context.WithCancel(ctx)
		defer abandon()
		result := make(chan error, 1)
		go func() {
			_, err := trino.Query(queryCtx, endless)
			result <- err
		}()
		awaitState("RUNNING")
		abandon()
		wantError(t, <-result, "context canceled")
		awaitState("USER_CANCELED")
	})
}
