package operate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
)

const threeTables = `CREATE TABLE a (id integer PRIMARY KEY, name text UNIQUE, v integer); INSERT INTO a VALUES (1, 'x', 1);
	CREATE TABLE b (id integer PRIMARY KEY, v integer); INSERT INTO b VALUES (1, 1);
	CREATE TABLE c (id integer PRIMARY KEY, v integer); INSERT INTO c VALUES (1, 1);`

func byID(table string) string {
	return `{key: "` + table + `:{id}", table: ` + table + `, value: v, mode: read-through}`
}

// recorded returns how many entries an update of the table leaves, with no proxy to remove them.
func recorded(s *rig.Rig, table string) int {
	s.Exec("DELETE FROM lockstep_changes")
	s.Exec("UPDATE " + table + " SET v = v + 1")
	return s.Number("SELECT count(*) FROM lockstep_changes")
}

func TestAnOpenTransactionHoldsUpOnlyItsOwnTablesTriggers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		action  string
		entries int // that a write leaves once the action is done
	}{{"install", 1}, {"prune", 0}, {"remove", 0}} {
		t.Run(c.action, func(t *testing.T) {
			s := newShop(t, threeTables).Map(byID("a"), byID("b"), byID("c"))
			if c.action != "install" {
				s.InstallTriggers()
				s = s.Map()
			}
			open := s.DB.MustBegin()
			defer func() { _ = open.Rollback() }()
			open.MustExec("UPDATE b SET v = 2")

			var complaint strings.Builder
			cmd := s.Command("triggers", c.action, "--as", s.Server.URL())
			cmd.Stderr = &complaint
			require.NoError(t, cmd.Start())
			var othersLocked []int
			rig.Eventually(t, "the command waits for b", func() bool {
				require.NoError(t, s.DB.Select(&othersLocked, `SELECT (SELECT count(*) FROM pg_locks WHERE pid = waiting.pid AND relation IN ('a'::regclass, 'c'::regclass))
					FROM pg_locks waiting JOIN pg_database d ON d.oid = database WHERE datname = current_database() AND relation = 'b'::regclass AND NOT granted`))
				return len(othersLocked) > 0
			})
			require.Equal(t, []int{0}, othersLocked)
			require.Error(t, cmd.Wait())
			require.Regexp(t, `finished 2 of 3 tables.*\n  public.b: another transaction`, complaint.String())
			require.NotContains(t, complaint.String(), "--as")

			require.NoError(t, open.Commit())
			require.Equal(t, []int{c.entries, 1 - c.entries, c.entries}, []int{recorded(s, "a"), recorded(s, "b"), recorded(s, "c")})
			s.Run(0, "triggers", c.action)
			require.Equal(t, c.entries, s.Number("SELECT count(DISTINCT tgrelid) FROM pg_trigger WHERE tgrelid = 'b'::regclass"))
		})
	}
}

func TestCheckNamesUnneededTriggersAndPruneRemovesOnlyThose(t *testing.T) {
	t.Parallel()
	rig.OnEachDatabase(t, threeTables, func(t *testing.T, s *rig.Rig) {
		s.Map(byID("a"), `{key: "name:{name}", table: a, value: v, mode: read-through}`, byID("b"), byID("c")).InstallTriggers()
		s.Exec("DROP TABLE c")

		misspelt := s.Map(byID("a"), byID("bb"))
		out, _ := misspelt.Run(1, "check")
		require.NotContains(t, out, "prune")
		misspelt.Run(1, "triggers", "prune")

		s = s.Map(byID("a"))
		s.InstallTriggers()
		require.Equal(t, []int{2, 1}, []int{recorded(s, "a"), recorded(s, "b")})
		out, _ = s.Run(0, "check")
		require.Regexp(t, `warning .*\ba\W* has triggers that no mapping needs.*lockstep triggers prune`, out)
		require.Regexp(t, `warning .*\bb\W* has triggers that no mapping needs`, out)

		s.Run(0, "triggers", "prune")
		require.Equal(t, []int{1, 0}, []int{recorded(s, "a"), recorded(s, "b")})
		out, _ = s.Run(0, "check")
		require.Contains(t, out, "through the triggers")
		require.NotContains(t, out, "lockstep triggers")
		out, _ = s.Run(0, "triggers", "prune")
		require.Contains(t, out, "no triggers to prune")
	})
}

func TestPruneLeavesTheTriggersOfAnotherSchemasChangeTable(t *testing.T) {
	s := newShop(t, threeTables+"CREATE SCHEMA other; CREATE TABLE other.b (id integer PRIMARY KEY, v integer)").Map(byID("a"))
	other := s.Map(byID("b")).With(rig.Settings{DatabaseURL: s.DatabaseURL + "&search_path=other"})
	s.InstallTriggers()
	other.InstallTriggers()
	out, _ := s.Run(0, "triggers", "prune")
	require.Contains(t, out, "no triggers to prune")
	out, _ = other.Run(0, "check")
	require.Contains(t, out, "through the triggers")
}
