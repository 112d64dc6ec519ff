package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/utils"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/google/uuid"
)

// Storage holds a warehouse's files. It is safe for concurrent use.
type Storage struct {
	warehouse  string // a URL with no slash at its end
	properties map[string]string
	folder     string      // of a local warehouse
	aws        *aws.Config // of an S3 warehouse
	s3         *s3Files
}

// File is a file being written. After Close succeeds the file is durable;
// after Abort it does not exist. Abort after Close does nothing.
type File interface {
	io.WriteCloser
	Abort()
}

// OpenStorage prepares access to a warehouse without touching it.
func OpenStorage(ctx context.Context, o Options) (*Storage, error) {
	s := &Storage{properties: map[string]string{}}
	maps.Copy(s.properties, o.Properties)
	if strings.HasPrefix(o.Warehouse, "s3://") {
		s.warehouse = strings.TrimRight(o.Warehouse, "/")
		if err := s.connectS3(ctx); err != nil {
			return nil, fmt.Errorf("warehouse %s: %w", s.warehouse, err)
		}
	} else {
		folder, err := filepath.Abs(strings.TrimPrefix(o.Warehouse, "file://"))
		if err != nil {
			return nil, err
		}
		s.folder, s.warehouse = folder, "file://"+filepath.ToSlash(folder)
		useDurableFiles()
	}
	if strings.ContainsAny(s.warehouse, "%#?") {
		return nil, fmt.Errorf("warehouse %s: engines disagree on paths with %%, # or ?: choose a path without them", s.warehouse)
	}
	s.properties["warehouse"] = s.warehouse
	return s, nil
}

// context makes iceberg-go share one connection pool, where it would open a
// new one for each table that it loads.
func (s *Storage) context(ctx context.Context) context.Context {
	if s.aws == nil {
		return ctx
	}
	return utils.WithAwsConfig(ctx, s.aws)
}

// Files returns iceberg-go's view of the storage that holds location, for use
// until ctx ends.
func (s *Storage) Files(ctx context.Context, location string) (iceio.IO, error) {
	return iceio.LoadFS(s.context(ctx), s.properties, location)
}

// CreateFile starts a file. Unlike iceberg-go's writers, it can be aborted and
// holds at most one part of an upload in memory.
func (s *Storage) CreateFile(ctx context.Context, location string) (File, error) {
	if !strings.HasPrefix(location, "s3://") {
		return createLocal(location)
	}
	if s.s3 == nil {
		return nil, fmt.Errorf("%s is on S3 and the warehouse %s is not: set lake.warehouse", location, s.warehouse)
	}
	return s.s3.create(ctx, location), nil
}

// WriteFile writes a whole file.
func (s *Storage) WriteFile(ctx context.Context, location string, content []byte) error {
	f, err := s.CreateFile(ctx, location)
	if err != nil {
		return err
	}
	defer f.Abort()
	if _, err := f.Write(content); err != nil {
		return err
	}
	return f.Close()
}

// Probe writes, reads and removes a small file, and leaves nothing behind.
func (s *Storage) Probe(ctx context.Context) error {
	base := s.warehouse
	if folder := s.folder; folder != "" {
		for {
			if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
				break
			}
			folder = filepath.Dir(folder)
		}
		base = "file://" + filepath.ToSlash(folder)
	}
	location := base + "/lakefeed-probe-" + uuid.NewString()
	if err := s.WriteFile(ctx, location, []byte("lakefeed")); err != nil {
		return err
	}
	files, err := s.Files(ctx, location)
	if err != nil {
		return err
	}
	f, err := files.Open(location)
	if err == nil {
		err = f.Close()
	}
	return errors.Join(err, files.Remove(location))
}
