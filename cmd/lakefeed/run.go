package main

import (
	"github.com/spf13/cobra"

	"lakefeed/internal/pipeline"
)

func (a *app) runCommand() *cobra.Command {
	var once bool
	command := &cobra.Command{
		Use:   "run",
		Short: "Load the source's tables and follow their changes",
		Long: "Load the source's tables and follow their changes.\n\n" +
			"Progress is kept in the lake alone, so a run may be killed at any time and resumed on any machine.\n" +
			"SIGTERM commits the whole transactions in hand and exits 0.",
		Example: "  lakefeed run --source postgres://app:secret@localhost/shop",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			c, err := a.readConfig(false)
			if err != nil {
				return err
			}
			ctx := command.Context()
			source, err := a.openSource(ctx, c)
			if err != nil {
				return err
			}
			defer source.Close()
			return (&pipeline.Pipeline{Config: c, Source: source, Log: a.log}).Run(ctx, once)
		},
	}
	command.Flags().BoolVar(&once, "once", false, "stop when the loads are published and the lake has all that the source had at the start")
	return command
}
