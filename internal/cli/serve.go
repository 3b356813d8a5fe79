package cli

import (
	"log/slog"
	"net"

	"github.com/spf13/cobra"

	"lockstep/internal/config"
	"lockstep/internal/service"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the proxy",
		Example: "  lockstep serve --config /etc/lockstep.yaml",
		Args:    cobra.NoArgs,
	}
	file := configFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := config.Load(*file)
		if err != nil {
			return err
		}
		err = service.Serve(cmd.Context(), c, slog.Default(), func(address net.Addr) {
			slog.Info("listening", "address", address.String(), "mappings", len(c.Mappings))
		})
		return service.Locate(err, *file, c)
	}
	return cmd
}
