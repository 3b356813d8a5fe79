package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"lockstep/internal/config"
	"lockstep/internal/ops/sizing"
	"lockstep/internal/service/logs"
	"lockstep/internal/threads"
)

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Try a read and write rate on your Redis and database",
		Long: "Drive your Redis and database at a fixed rate, through a proxy with the file's settings, and advise on shards and proxies.\n" +
			"It uses a scratch table and keys of its own, and removes them. Proxies in service are not disturbed, except by the load.",
		Example: "  lockstep bench --config lockstep.yaml\n  lockstep bench --reads 5000 --writes 2000 --skew 1.2 --duration 1m",
		Args:    cobra.NoArgs,
	}
	from := configFlags(cmd)
	var plan sizing.Plan
	cmd.Flags().Float64Var(&plan.Reads, "reads", 50_000, "GETs a second")
	cmd.Flags().Float64Var(&plan.Writes, "writes", 500, "SETs a second")
	cmd.Flags().IntVar(&plan.Keys, "keys", 100_000, "rows in the scratch table")
	cmd.Flags().Float64Var(&plan.Skew, "skew", 0.99, "the Zipf exponent of the keys' popularity; 0 is even")
	cmd.Flags().IntVar(&plan.Connections, "connections", 50, "connections for the reads, and as many for the writes")
	cmd.Flags().DurationVar(&plan.Duration, "duration", 20*time.Second, "how long the load lasts")
	cmd.Flags().BoolVar(&plan.Cold, "cold", false, "start with an empty cache")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkPlan(plan); err != nil {
			return err
		}
		c, err := from.load()
		if err != nil {
			return err
		}
		threads.Release() // The load needs a thread too.
		endStage := func() {}
		plan.Stage = func(name string, lasts time.Duration) {
			endStage()
			fmt.Fprintln(cmd.ErrOrStderr(), name)
			if endStage = func() {}; lasts > 0 {
				endStage = showTime(lasts)
			}
		}
		ctx := cmd.Context()
		if !signal.Ignored(syscall.SIGHUP) { // Except under nohup, a closed terminal ends the run, and must not leave the table behind.
			var stop func()
			ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
			defer stop()
		}
		report, err := sizing.Run(ctx, c, plan, logs.New(os.Stderr, config.Log{Level: slog.LevelWarn}))
		if report.Plan.Duration > 0 {
			fmt.Fprintln(cmd.OutOrStdout())
			err = errors.Join(err, report.Print(cmd.OutOrStdout()))
		}
		return err
	}
	return cmd
}

func checkPlan(p sizing.Plan) error {
	within := func(value, least, most float64) bool { return least <= value && value <= most }
	switch {
	case !within(p.Reads, 0, 1e8) || !within(p.Writes, 0, 1e8) || p.Reads+p.Writes == 0 || p.Reads > 0 && p.Reads < 0.01 || p.Writes > 0 && p.Writes < 0.01:
		return errors.New("--reads and --writes take 0.01 to 100,000,000 a second, and one of them may be 0")
	case p.Keys < 1 || p.Keys > 2_000_000:
		return errors.New("--keys takes 1 to 2,000,000")
	case !within(p.Skew, 0, 10):
		return errors.New("--skew takes 0 to 10")
	case p.Connections < 1 || p.Connections > 5000:
		return errors.New("--connections takes 1 to 5,000")
	case p.Duration < time.Second || p.Duration > 24*time.Hour:
		return errors.New("--duration takes 1s to 24h")
	}
	return nil
}
