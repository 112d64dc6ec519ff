package model

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
)

// Overlay writes a file for go build -overlay into a folder, and returns its
// path. It adds each source's model_driver_test.go to that source's package.
func Overlay(moduleRoot, folder string) (string, error) {
	root, err := filepath.Abs(moduleRoot)
	if err != nil {
		return "", err
	}
	files, err := filepath.Glob(filepath.Join(root, "capture", "*", "model_driver_test.go"))
	if err != nil {
		return "", err
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for _, file := range files {
		overlay.Replace[strings.TrimSuffix(file, "_test.go")+".go"] = file
	}
	text, err := json.Marshal(overlay)
	if err != nil {
		return "", err
	}
	path := filepath.Join(folder, "overlay.json")
	return path, os.WriteFile(path, text, 0o600)
}
