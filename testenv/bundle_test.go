package testenv

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestBundleIsFilledOnceAndAfreshAfterAFailure(t *testing.T) {
	t.Setenv("LAKEFEED_TOOLS", filepath.Join(t.TempDir(), "tools"))
	fills := 0
	install := func(pin string, result error) error {
		_, err := installBundle(t.Context(), "widget", []string{pin}, func(dir string) error {
			fills++
			return errors.Join(os.Mkdir(dir, 0o755), result)
		})
		return err
	}
	wantError(t, install("1", errors.New("no network")), "no network")
	must(t, errors.Join(install("1", nil), install("1", nil), install("2", nil)))
	if fills != 3 {
		t.Errorf("filled %d times, want once for the failure and once for each pin", fills)
	}
}

func TestChangedJarsAreRefused(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) { must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)) }
	write("b.jar", "second")
	write("a.jar", "first")
	write("pom.xml", "no jar")
	set := jarSet{sha256: fmt.Sprintf("%x", sha256.Sum256([]byte("firstsecond")))}
	must(t, set.verify(dir))
	write("b.jar", "other")
	wantError(t, set.verify(dir), "SHA-256")
}
