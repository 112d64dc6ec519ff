package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"

	"golang.org/x/term"

	"lakefeed/internal/config"
	"lakefeed/internal/progress"
)

// setUpOutput chooses where the log goes. Bars are for a person at a terminal.
func (a *app) setUpOutput(stderr io.Writer) error {
	switch a.logFormat {
	case "json":
		// The redactor would take a closing quote for part of a password.
		a.log = slog.New(slog.NewJSONHandler(stderr, &slog.HandlerOptions{ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if kind := attr.Value.Kind(); kind == slog.KindString || kind == slog.KindAny || kind == slog.KindDuration {
				attr.Value = slog.StringValue(config.Redact(attr.Value.String()))
			}
			return attr
		}}))
		return nil
	case "text":
		if file, ok := stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
			a.bars = progress.New(file)
			stderr = a.bars
		}
		a.log = slog.New(slog.NewTextHandler(redactor{stderr}, nil))
		return nil
	}
	return fmt.Errorf("--log-format: %q is not a choice: write text or json", a.logFormat)
}

// redactor is the last guard against a password in a message, such as a URL
// that was given where no argument belongs.
type redactor struct{ io.Writer }

func (r redactor) Write(p []byte) (int, error) {
	_, err := io.WriteString(r.Writer, config.Redact(string(p)))
	return len(p), err
}
