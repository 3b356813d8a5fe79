package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"lockstep/internal/config"
	"lockstep/internal/service"
	"lockstep/internal/service/logs"
	"lockstep/internal/threads"
	"lockstep/internal/version"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the proxy",
		Long: "Run the proxy. SIGHUP reloads the mappings and certificates; SIGTERM finishes the requests under way and exits.\n" +
			"A flag overrides its variable, and either overrides the file.",
		Example: "  lockstep serve --config /etc/lockstep/config.yaml\n  lockstep serve --listen 0.0.0.0:6380 --cache redis://cache.internal:6379",
		Args:    cobra.NoArgs,
	}
	from := configFlags(cmd, listenSetting, adminSetting)
	cmd.RunE = from.run(func(c *config.Config, _ []string) error {
		return serve(cmd.Context(), c, from.load, func(p *service.Proxy) {
			about := []slog.Attr{slog.String("address", p.Addr.String()), slog.Int("mappings", len(c.Mappings)), slog.String("version", version.String())}
			if p.Admin != nil {
				about = append(about, slog.String("status", "http://"+p.Admin.String()))
			}
			slog.LogAttrs(cmd.Context(), slog.LevelInfo, "listening", about...)
		})
	})
	return cmd
}

func serve(ctx context.Context, c *config.Config, reread func() (*config.Config, error), started func(*service.Proxy)) error {
	boundGarbage(c.Memory)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	slog.SetDefault(logs.New(os.Stderr, c.Log))
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err := service.Serve(ctx, c, service.Options{Log: slog.Default(), Hangups: hangups, Reread: reread, Started: func(p *service.Proxy) {
		go threads.Follow(ctx, func() threads.Load {
			stats := p.Server.Stats()
			return threads.Load{Commands: stats.Commands, Jobs: stats.Misses + stats.Writes}
		})
		started(p)
	}})
	if err != nil && c.Log.JSON {
		slog.Error("stopping", "reason", service.Locate(err, c))
		return errReported
	}
	return err
}
