// Package catalog opens an Iceberg catalog and the storage under it, and says
// of each commit whether it landed, conflicted or has an unknown outcome.
package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	icecatalog "github.com/apache/iceberg-go/catalog"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
)

// catalogName is the name under which other engines open a SQL catalog.
const catalogName = "lakefeed"

// ErrNotFound means that a table, or the whole catalog, does not exist.
var ErrNotFound = errors.New("not found")

// Options say where a lake is.
type Options struct {
	// Warehouse is a local folder or an s3:// URL.
	Warehouse string
	// URL is a postgres:// URL, or "" for SQLite in a local warehouse.
	URL string
	// Properties are Iceberg's own settings, such as s3.endpoint.
	Properties map[string]string
	// Create sets the catalog up if it is new. Without it Open returns
	// ErrNotFound then, and changes nothing.
	Create bool
}

// Name is a lake table's name.
type Name struct{ Namespace, Table string }

func (n Name) String() string { return n.Namespace + "." + n.Table }

func (n Name) identifier() table.Identifier { return table.Identifier{n.Namespace, n.Table} }

// Catalog is an open catalog. It is safe for concurrent use.
type Catalog struct {
	*Storage
	db      *sql.DB
	iceberg icecatalog.Catalog
	// creating keeps this process's creations from failing each other's
	// serializable transactions.
	creating sync.Mutex
}

// Open connects to a catalog.
func Open(ctx context.Context, o Options) (*Catalog, error) {
	storage, err := OpenStorage(ctx, o)
	if err != nil {
		return nil, err
	}
	db, dialect, err := openDatabase(ctx, o, storage)
	if err != nil {
		return nil, fmt.Errorf("open the catalog: %w", err)
	}
	properties := maps.Clone(storage.properties)
	properties["init_catalog_tables"] = "false"
	opened, err := sqlcatalog.NewCatalog(catalogName, db, dialect, properties)
	if err == nil {
		err = ensureTables(ctx, db, dialect, opened, o.Create)
	}
	if err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("open the catalog: %w", err)
	}
	return &Catalog{Storage: storage, db: db, iceberg: opened}, nil
}

// Close releases the catalog's connections.
func (c *Catalog) Close() { _ = c.db.Close() }

// Load returns a table's current metadata, or ErrNotFound.
//
// Only the metadata leaves this package: iceberg-go's Table holds on to its
// predecessors, which leaks under frequent commits.
func (c *Catalog) Load(ctx context.Context, name Name) (table.Metadata, error) {
	t, err := c.iceberg.LoadTable(c.context(ctx), name.identifier())
	if errors.Is(err, icecatalog.ErrNoSuchTable) {
		return nil, fmt.Errorf("lake table %s: %w", name, ErrNotFound)
	}
	if err != nil {
		return nil, fmt.Errorf("load lake table %s: %w", name, err)
	}
	return t.Metadata(), nil
}

// Create makes an empty, unpartitioned table, and its namespace if need be.
// Iceberg assigns the field ids.
func (c *Catalog) Create(ctx context.Context, name Name, schema *iceberg.Schema, properties iceberg.Properties) (table.Metadata, error) {
	c.creating.Lock()
	defer c.creating.Unlock()
	ctx = c.context(ctx)
	namespace := table.Identifier{name.Namespace}
	if err := c.iceberg.CreateNamespace(ctx, namespace, nil); err != nil {
		if exists, _ := c.iceberg.CheckNamespaceExists(ctx, namespace); !exists {
			return nil, fmt.Errorf("create lake namespace %s: %w", name.Namespace, err)
		}
	}
	location := c.warehouse + "/" + folder(name.Namespace) + "/" + folder(name.Table)
	t, err := c.iceberg.CreateTable(ctx, name.identifier(), schema,
		icecatalog.WithLocation(location), icecatalog.WithProperties(properties))
	if err != nil {
		return nil, fmt.Errorf("create lake table %s: %w", name, err)
	}
	return t.Metadata(), nil
}

// folder spells a name in characters that no engine escapes or interprets.
func folder(name string) string {
	var out strings.Builder
	for _, b := range []byte(name) {
		if b == '_' || 'a' <= b && b <= 'z' || '0' <= b && b <= '9' {
			out.WriteByte(b)
		} else {
			fmt.Fprintf(&out, "-%02x", b)
		}
	}
	return out.String()
}
