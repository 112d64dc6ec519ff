package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"lakefeed/capture"
	"lakefeed/checkpoint"
)

// view is an exported snapshot. It lasts as long as the anchor's transaction,
// and holds no lock.
type view struct {
	reader
	anchor   pgx.Tx
	position checkpoint.Position
}

func beginIn(snapshot string) pgx.TxOptions {
	query := "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	if snapshot != "" {
		query += "; SET TRANSACTION SNAPSHOT '" + snapshot + "'"
	}
	return pgx.TxOptions{BeginQuery: query}
}

func (s *source) View(ctx context.Context, _ []*capture.Table, _ int, positioned bool) (capture.View, error) {
	v := &view{reader: reader{source: s}}
	if err := v.open(ctx, positioned); err != nil {
		v.Close()
		return nil, fmt.Errorf("take a consistent view of the source: %w", err)
	}
	return v, nil
}

func (v *view) open(ctx context.Context, positioned bool) (err error) {
	var snapshot string
	if positioned {
		// Only a new slot comes with a snapshot of exactly its position. It goes
		// with its connection, once the anchor has taken the snapshot over.
		conn, err := v.source.connectForReplication(ctx)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		system, err := pglogrepl.IdentifySystem(ctx, conn)
		if err != nil {
			return err
		}
		slow := time.AfterFunc(2*time.Second, func() { v.source.log.Info("a consistent view waits for the source's open transactions to end") })
		defer slow.Stop()
		slot, err := pglogrepl.CreateReplicationSlot(ctx, conn, "lakefeed_view_"+strings.ToLower(rand.Text()), "pgoutput",
			pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "EXPORT_SNAPSHOT", Mode: pglogrepl.LogicalReplication})
		if err != nil {
			return err
		}
		if v.position, err = parsePosition(fmt.Sprintf("%s@%d", slot.ConsistentPoint, system.Timeline)); err != nil {
			return err
		}
		snapshot = slot.SnapshotName
	}
	anchor, err := v.source.pool.BeginTx(ctx, beginIn(snapshot))
	if err != nil {
		return err
	}
	v.anchor = anchor
	return anchor.QueryRow(ctx, `SELECT pg_export_snapshot()`).Scan(&v.snapshot)
}

func (v *view) Position() checkpoint.Position { return v.position }

func (v *view) Close() {
	if v.anchor != nil {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		_ = v.anchor.Rollback(ctx)
	}
}

// checkFiles notices what a snapshot does not hide: a table that was rewritten
// or truncated since looks empty through it, and a detached partition is gone.
func checkFiles(ctx context.Context, tx pgx.Tx, t *capture.Table, d *definition) error {
	oids, nodes := make([]uint32, len(d.Files)), make([]uint32, len(d.Files))
	for i, f := range d.Files {
		oids[i], nodes[i] = f.OID, f.Node
	}
	var changed bool
	err := tx.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM unnest($1::oid[], $2::oid[]) AS f(oid, node)
		               WHERE pg_relation_filenode(oid) IS DISTINCT FROM node OR coalesce(pg_partition_root(oid), oid) <> $3::oid)`,
		oids, nodes, d.OID).Scan(&changed)
	if err == nil && changed {
		err = errRewritten(t)
	}
	return err
}

func errRewritten(t *capture.Table) error {
	return &capture.StaleError{Table: t.Name, Reason: "it was rewritten or truncated while it was being loaded"}
}
