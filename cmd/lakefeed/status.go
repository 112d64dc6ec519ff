package main

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"lakefeed/catalog"
	"lakefeed/internal/config"
	"lakefeed/internal/status"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Show each table's phase, offset, lag and rows, and the recovery window",
		Long: "Show each table's phase, offset, lag and rows, and the recovery window.\n\n" +
			"All but the window is read from the lake alone. For that the source is asked, if source.url is set.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			c, opened, err := a.openLake(command.Context())
			if err != nil {
				return err
			}
			defer opened.Close()
			s, err := status.Read(command.Context(), opened, c.Name)
			if err != nil {
				return err
			}
			if err := a.measure(command.Context(), opened, s); err != nil {
				a.log.Warn("the recovery window is not known", "error", err)
			}
			if !asJSON {
				return printStatus(command.OutOrStdout(), s)
			}
			return printJSON(command.OutOrStdout(), s)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// measure adds the recovery window, if the settings name a source.
func (a *app) measure(ctx context.Context, lake *catalog.Catalog, s *status.Status) error {
	const patience = 5 * time.Second
	flags := a.flags
	flags.LakeOnly = false
	c, err := config.Read(flags)
	if err != nil {
		return nil //nolint:nilerr // the lake alone was named
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	source, err := a.openSource(ctx, c)
	if err != nil {
		return err
	}
	defer source.Close()
	for at := s; ; {
		if s.Window, err = status.Measure(ctx, source, at); !s.Window.Lost() {
			return err
		}
		now, err := status.Read(ctx, lake, c.Name)
		if err != nil {
			s.Window = nil
		}
		if err != nil || now.Offset == at.Offset {
			return err
		}
		at = now
	}
}

func printStatus(out io.Writer, s *status.Status) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "pipeline %s is at offset %s, committed %s ago\n", s.Pipeline, s.Offset, time.Since(s.UpdatedAt).Round(time.Second))
	if s.Window != nil {
		if fmt.Fprintln(w, "recovery window:", s.Window); s.Window.Warning != "" {
			fmt.Fprintln(w, "warning:", s.Window.Warning)
		}
	}
	fmt.Fprintln(w, "\nTABLE\tSOURCE\tPHASE\tOFFSET\tLAG\tDATA ROWS\tDELETES\tFILES\tNOTE")
	for _, t := range s.Tables {
		var note string
		switch {
		case t.Fix != "":
			note = t.Problem + "; fix: " + t.Fix
		case t.Problem != "":
			note = t.Problem
		case t.Load != nil && t.Load.EstimatedRows > 0:
			note = fmt.Sprintf("%d of about %d rows read", t.Load.Rows, t.Load.EstimatedRows)
		case t.Load != nil:
			note = fmt.Sprintf("%d rows read", t.Load.Rows)
		case !t.Exact:
			note = "not exact"
		case t.NulledValues > 0:
			note = fmt.Sprintf("%d values stored as null", t.NulledValues)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%.1fs\t%d\t%d\t%d\t%s\n", t.Name, printable(t.SourceTable), t.Phase, t.Offset, t.LagSeconds,
			t.DataRows, t.DeleteRows, t.DataFiles+t.DeleteFiles, note)
	}
	return w.Flush()
}
