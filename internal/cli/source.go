package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"lockstep/internal/config"
	"lockstep/internal/service"
)

// setting is a config key that a flag or a variable can override.
type setting struct{ key, flag, variable, usage string }

var (
	listenSetting   = setting{"listen", "listen", "LOCKSTEP_LISTEN", "the `HOST:PORT` for Redis clients"}
	adminSetting    = setting{"admin", "admin", "LOCKSTEP_ADMIN", "the `HOST:PORT` of the status page and metrics, or off"}
	cacheSetting    = setting{"cache.url", "cache", "LOCKSTEP_CACHE_URL", "the `URL` of Redis"}
	databaseSetting = setting{"database.url", "database", "LOCKSTEP_DATABASE_URL", "the `URL` of the database"}
)

// source is where a command's configuration comes from: flags, then variables, then the file.
type source struct {
	cmd      *cobra.Command
	settings []setting
}

func settingFlags(cmd *cobra.Command, settings ...setting) source {
	for _, s := range settings {
		cmd.Flags().String(s.flag, "", s.usage+" ($"+s.variable+")")
	}
	return source{cmd, settings}
}

// configFlags gives a command --config, the two URLs and any further settings.
func configFlags(cmd *cobra.Command, further ...setting) source {
	cmd.Flags().StringP("config", "c", "", "the configuration `FILE` ($LOCKSTEP_CONFIG; default config.yaml)")
	return settingFlags(cmd, append(further, cacheSetting, databaseSetting)...)
}

func (s source) file() string {
	return cmp.Or(s.cmd.Flag("config").Value.String(), os.Getenv("LOCKSTEP_CONFIG"), "config.yaml")
}

func (s source) overrides() (overrides []config.Override) {
	for _, setting := range s.settings {
		if flag := s.cmd.Flag(setting.flag); flag.Changed {
			overrides = append(overrides, config.Override{Key: setting.key, Text: flag.Value.String(), Origin: "--" + setting.flag})
		} else if os.Getenv(setting.variable) != "" {
			overrides = append(overrides, config.Override{Key: setting.key, Text: "${" + setting.variable + "}", Origin: setting.variable})
		}
	}
	return overrides
}

func (s source) load() (*config.Config, error) {
	c, err := config.Load(s.file(), s.overrides()...)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; name it with --config, or write one with `lockstep init --database URL`", err)
	}
	return c, err
}

// run makes the command's RunE, which loads the configuration and gives errors about a mapping their line.
func (s source) run(do func(c *config.Config, args []string) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		c, err := s.load()
		if err != nil {
			return err
		}
		return service.Locate(do(c, args), c)
	}
}
