package catalog

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	iceio "github.com/apache/iceberg-go/io"
)

// useDurableFiles makes iceberg-go sync the metadata that it writes to a local
// folder. Otherwise a power cut could lose a commit that the source has been
// told to forget. The library offers only a process-wide registry for this.
var useDurableFiles = sync.OnceFunc(func() {
	iceio.Unregister("file")
	iceio.Register("file", func(context.Context, *url.URL, map[string]string) (iceio.IO, error) {
		return durableFiles{}, nil
	})
})

type durableFiles struct{ iceio.LocalFS }

func (durableFiles) Create(location string) (iceio.FileWriter, error) { return createLocal(location) }

type localFile struct {
	*os.File
	kept bool
}

func createLocal(location string) (*localFile, error) {
	parsed, err := url.Parse(location)
	if err != nil {
		return nil, err
	}
	path := filepath.FromSlash(parsed.Path)
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return &localFile{File: f}, nil
}

func (f *localFile) Close() error {
	err := errors.Join(f.Sync(), f.File.Close(), syncFolder(filepath.Dir(f.Name())))
	f.kept = err == nil
	return err
}

func (f *localFile) Abort() {
	if !f.kept {
		_ = f.File.Close()
		_ = os.Remove(f.Name())
	}
}

// makeFolder is os.MkdirAll with each new folder synced into its parent.
func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
