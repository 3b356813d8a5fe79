package cli

import (
	"log/slog"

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
		err = service.Serve(cmd.Context(), c, service.Options{Log: slog.Default(), Started: func(p *service.Proxy) {
			slog.Info("listening", "address", p.Addr.String(), "mappings", len(c.Mappings))
		}})
		return service.Locate(err, *file, c)
	}
	return cmd
}
