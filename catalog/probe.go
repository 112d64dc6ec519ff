package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/uuid"
)

// Probe writes, reads and removes a small file, and leaves nothing behind.
func (s *Storage) Probe(ctx context.Context) error {
	if s.rest != nil {
		return s.probeThroughCatalog(ctx)
	}
	if s.folder == "" {
		return s.probe(ctx, s.warehouse)
	}
	folder := s.folder
	for {
		if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
			return s.probe(ctx, "file://"+filepath.ToSlash(folder))
		}
		folder = filepath.Dir(folder)
	}
}

// probeThroughCatalog writes in a ledger's folder, since a REST catalog may
// vend keys for tables alone. Before there is one, it can try only a warehouse
// that is a path, and only with credentials of our own.
func (s *Storage) probeThroughCatalog(ctx context.Context) error {
	storage := *s
	registry, err := openREST(ctx, *s.rest, &storage)
	if err != nil {
		return fmt.Errorf("only the catalog knows the way to the storage: %w", err)
	}
	defer registry.Close()
	folder, err := registry.ledgerFolder(ctx)
	switch {
	case err != nil:
		return err
	case folder != "":
		return storage.probe(ctx, folder)
	case s.warehouse != "" && s.hasCredentials(ctx):
		return storage.probe(ctx, s.warehouse)
	}
	return nil
}

func (s *Storage) hasCredentials(ctx context.Context) bool {
	_, err := s.aws.Credentials.Retrieve(ctx)
	return err == nil
}

func (s *Storage) probe(ctx context.Context, folder string) error {
	location := folder + "/lakefeed-probe-" + uuid.NewString()
	if err := s.WriteFile(ctx, location, []byte("lakefeed")); err != nil {
		return err
	}
	_, err := s.ReadFile(ctx, location)
	return errors.Join(err, s.Remove(ctx, location))
}
