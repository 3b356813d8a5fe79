package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"lockstep/backend"
	"lockstep/internal/config"
	"lockstep/internal/demo"
	"lockstep/internal/service"
)

func demoCommand(builtIn []byte) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Serve a small shop from a SQLite file, with no Redis or PostgreSQL to set up",
		Example: "  lockstep demo\n  lockstep demo --listen 127.0.0.1:7000",
		Args:    cobra.NoArgs,
	}
	file := cmd.Flags().StringP("config", "c", "", "a configuration `FILE` to use instead of the built-in one")
	listen := cmd.Flags().String("listen", "", "the `HOST:PORT` to listen on (default 127.0.0.1:6380)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := config.Parse("config.yaml", builtIn, os.LookupEnv)
		if *file != "" {
			c, err = config.Load(*file)
		}
		if err != nil {
			return err
		}
		c.Listen = cmp.Or(*listen, c.Listen)
		path, ok := strings.CutPrefix(c.Database.URL, "sqlite:")
		if !ok {
			return errors.New("the demo needs a database.url of the form sqlite:FILE; for any other, use `lockstep serve`")
		}
		if err := demo.Prepare(cmd.Context(), path); err != nil {
			return err
		}
		statements, err := generate(cmd.Context(), c, installSQL)
		if err == nil {
			err = backend.Execute(cmd.Context(), c.Database.URL, statements)
		}
		if err != nil {
			return service.Locate(err, cmp.Or(*file, "config.yaml"), c)
		}
		err = service.Serve(cmd.Context(), c, service.Options{Log: slog.Default(), Started: func(p *service.Proxy) {
			_, port, _ := net.SplitHostPort(p.Addr.String())
			fmt.Fprintf(cmd.OutOrStdout(), "The demo shop is on %s, with its rows in %s. Try:\n\n%s\nCtrl-C stops it; the rows stay.\n",
				p.Addr, path, demo.Suggestions(port))
		}})
		return service.Locate(err, cmp.Or(*file, "config.yaml"), c)
	}
	return cmd
}
