package cli

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"lockstep/backend"
	"lockstep/internal/config"
	"lockstep/internal/service"
)

func triggersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "triggers",
		Short: "Make the database record writes made around the proxy",
		Long: "Triggers record each changed row in a change table. A running proxy finds them by itself,\n" +
			"and invalidates the row's keys within moments instead of after the ttl.",
		Example: "  lockstep triggers install --config lockstep.yaml\n  lockstep triggers print > migration.sql",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		triggersAction("print", "Print the SQL that install would run, for your own migration tool", installSQL, ""),
		triggersAction("install", "Create the triggers and the change table, if they are missing", installSQL, "The triggers are installed."),
		triggersAction("remove", "Drop the triggers and the change table", removeSQL, "The triggers are removed."),
	)
	return cmd
}

type statementsOf func(context.Context, *backend.Backend) (string, error)

func installSQL(ctx context.Context, b *backend.Backend) (string, error) {
	if err := b.Bind(ctx); err != nil {
		return "", err
	}
	statements, err := b.InstallSQL(ctx)
	return "-- Lockstep's triggers. Run this in one transaction; running it again is harmless.\n" + statements, err
}

func removeSQL(ctx context.Context, b *backend.Backend) (string, error) { return b.RemoveSQL(ctx) }

// triggersAction runs the statements and says done. With nothing to say, it prints them instead.
func triggersAction(use, short string, statements statementsOf, done string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Example: "  lockstep triggers " + use + " --config lockstep.yaml", Args: cobra.NoArgs}
	var owner string
	if done != "" {
		cmd.Flags().StringVar(&owner, "as", "", "the database `URL` of a role that owns the tables, if the proxy's role does not")
	}
	from := configFlags(cmd)
	cmd.RunE = from.run(func(c *config.Config, _ []string) error {
		as := c
		if owner != "" {
			var err error
			if as, err = config.Load(from.file(), slices.Insert(from.overrides(), 0, config.Override{Key: databaseSetting.key, Text: owner, Origin: "--as"})...); err != nil {
				return err
			}
		}
		text, err := generate(cmd.Context(), c, statements)
		if err != nil {
			return err
		}
		if done != "" {
			if err := backend.Execute(cmd.Context(), as.Database.URL, text); err != nil {
				return fmt.Errorf("nothing was changed: %w (a role that owns the tables can be given with --as)", err)
			}
			text = done + "\n"
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), text)
		return err
	})
	return cmd
}

func generate(ctx context.Context, c *config.Config, statements statementsOf) (string, error) {
	stores, err := service.Open(c, slog.Default())
	if err != nil {
		return "", err
	}
	defer stores.Close()
	return statements(ctx, stores.Backend)
}
