// Package cli is the lockstep command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"lockstep/internal/threads"
	"lockstep/internal/version"
)

// errReported makes the exit code 1 once the command has said why.
var errReported = errors.New("reported")

// Main runs the command line and returns the exit code.
func Main(demoConfig []byte) int {
	threads.Start()
	paceCollector()
	logging.Disable() // The backend reports an outage once, where go-redis would for each dial.
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	root := &cobra.Command{
		Use:               "lockstep",
		Short:             "A Redis-protocol proxy that keeps Redis consistent with your SQL tables",
		Example:           "  lockstep demo\n  lockstep init --database 'postgres://shop:${DB_PASSWORD}@127.0.0.1/shop?sslmode=disable'\n  lockstep check\n  lockstep serve",
		Version:           version.String(),
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
		PersistentPreRun:  func(cmd *cobra.Command, _ []string) { cmd.SilenceUsage = true },
	}
	cobra.EnableCommandSorting = false
	root.AddCommand(demoCommand(demoConfig), initCommand(), checkCommand(), serveCommand(), triggersCommand(), warmCommand(), auditCommand(), benchCommand())
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return 1
	}
	fmt.Fprintln(os.Stderr, "lockstep:", withoutPasswords(err.Error(), os.Args[1:]))
	if cmd.Name() == "audit" {
		return 2
	}
	return 1
}

var password = regexp.MustCompile(`(://[^:/]*:).+(@)|(password=)[^&]+`)

// withoutPasswords masks the arguments' passwords in a message. One about a misplaced URL quotes it whole.
func withoutPasswords(message string, args []string) string {
	for _, arg := range args {
		for _, secret := range password.FindAllString(arg, -1) {
			masked, quoted := password.ReplaceAllString(secret, "$1$3***$2"), strconv.Quote(secret)
			message = strings.NewReplacer(secret, masked, quoted[1:len(quoted)-1], masked).Replace(message)
		}
	}
	return message
}
