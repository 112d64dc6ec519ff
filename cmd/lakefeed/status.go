package main

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"lakefeed/internal/status"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Show each table's phase, offset, lag and rows, from the lake alone",
		Args:  cobra.NoArgs,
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
			if !asJSON {
				return printStatus(command.OutOrStdout(), s)
			}
			return printJSON(command.OutOrStdout(), s)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func printStatus(out io.Writer, s *status.Status) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "pipeline %s is at offset %s, committed %s ago\n\n", s.Pipeline, s.Offset, time.Since(s.UpdatedAt).Round(time.Second))
	fmt.Fprintln(w, "TABLE\tPHASE\tOFFSET\tLAG\tDATA ROWS\tDELETES\tNOTE")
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
		fmt.Fprintf(w, "%s\t%s\t%s\t%.1fs\t%d\t%d\t%s\n", t.Name, t.Phase, t.Offset, t.LagSeconds, t.DataRows, t.DeleteRows, note)
	}
	return w.Flush()
}
