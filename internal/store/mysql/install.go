package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqlrows"
)

// The mysql client needs these around a trigger, whose body has semicolons. The server does not know them.
const (
	beforeTrigger = "DELIMITER ;;\n"
	afterTrigger  = "END;;\nDELIMITER ;\n"
)

var forServer = strings.NewReplacer(beforeTrigger, "", afterTrigger, "END;\n")

// Execute cannot undo DDL, so the scripts here are safe to stop anywhere and to run again.
func (d *database) Execute(ctx context.Context, statements string) error {
	return d.Once(ctx, func(s *session) error {
		err := s.exec("START TRANSACTION;" + strings.TrimRight(forServer.Replace(statements), "; \n") + "\n;COMMIT")
		if store.Answered(err) { // The script may have stopped in another database, so the connection must not go back to the pool.
			_ = s.Close()
		}
		return err
	})
}

const changeTablesSQL = `CREATE TABLE IF NOT EXISTS %s (
    id     bigint NOT NULL AUTO_INCREMENT PRIMARY KEY,
    target text NOT NULL,
    ids    longtext
) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;
CREATE TABLE IF NOT EXISTS %s (name varchar(64) PRIMARY KEY) ENGINE = InnoDB CHARACTER SET ascii;
`

func (c changeTable) InstallSQL(ctx context.Context, watches []store.Watch) (string, error) {
	found, err := c.state(ctx, watches)
	if err != nil {
		return "", err
	}
	var script strings.Builder
	fmt.Fprintf(&script, changeTablesSQL, c.table, c.registry())
	needs := map[table][]string{c.table: {"SELECT", "DELETE"}, c.registry(): {"SELECT"}}
	for _, w := range watches {
		r := c.recorder(w)
		wanted := r.triggers(found.keys)
		for _, t := range wanted {
			if needs[t.on] = []string{"TRIGGER"}; found.lacks(t) {
				// A table that was renamed keeps a trigger of this name.
				fmt.Fprintf(&script, "\nDROP TRIGGER IF EXISTS %s;\n", table{t.on.schema, t.name})
				// MariaDB's dump repeats these words, and with a schema in them could not be restored under another name.
				fmt.Fprintf(&script, "USE %s;\n%sCREATE TRIGGER %s %s ON %s FOR EACH ROW BEGIN\n%s%s",
					quoteName(t.on.schema), beforeTrigger, quoteName(t.name), t.event, quoteName(t.on.name), t.body, afterTrigger)
			}
		}
		for _, on := range slices.SortedFunc(maps.Keys(found.triggers), compareTables) {
			for _, row := range found.triggers[on] {
				if watchOf(row[0]) == r.name && !slices.ContainsFunc(wanted, func(t trigger) bool { return t.name == row[0] }) {
					fmt.Fprintf(&script, "DROP TRIGGER IF EXISTS %s;\n", table{on.schema, row[0]})
				}
			}
		}
		if slices.ContainsFunc(wanted, found.lacks) {
			fmt.Fprintf(&script, "USE %s;\n", quoteName(c.db.schema)) // A migration tool may go on in this session.
			fmt.Fprintf(&script, "-- Keys cached before the triggers existed may be stale.\n%s\nINSERT IGNORE INTO %s VALUES ('%s');\n", r.record(table{}, "NULL"), c.registry(), r.name)
		}
	}
	grants, err := c.grantsSQL(ctx, needs)
	return script.String() + grants, err
}

// grantsSQL gives the role the rights that it lacks. One that has them may not be allowed to grant them.
func (c changeTable) grantsSQL(ctx context.Context, needs map[table][]string) (script string, err error) {
	err = c.db.Once(ctx, func(s *session) error {
		script = ""
		rights, err := s.rights()
		if err != nil {
			return err
		}
		rows, err := sqlrows.Texts(s.collect("SELECT CURRENT_USER()"))
		if err != nil {
			return err
		}
		role := rows[0][0]
		at := strings.LastIndexByte(role, '@')
		for _, t := range slices.SortedFunc(maps.Keys(needs), compareTables) {
			if lacking := slices.DeleteFunc(slices.Clone(needs[t]), func(right string) bool { return rights.has(right, t) }); len(lacking) > 0 {
				script += fmt.Sprintf("GRANT %s ON %s TO %s@%s;\n", strings.Join(lacking, ", "), t, quoteName(role[:at]), quoteName(role[at+1:]))
			}
		}
		return nil
	})
	return script, err
}

// dropSQL drops the triggers whose names begin so, and names a table that one was on. Other databases of
// the server may have change tables, and so triggers, of the same name.
func (c changeTable) dropSQL(ctx context.Context, prefix string) (on, script string, err error) {
	rows, err := c.db.ask(ctx, fmt.Sprintf(`SELECT trigger_schema, trigger_name, event_object_table, action_statement FROM information_schema.triggers
		WHERE LEFT(trigger_name, %d) = %s ORDER BY action_timing DESC, trigger_name`, len(prefix), quote(prefix)))
	for _, row := range rows {
		if strings.Contains(row[3], "INSERT INTO "+c.table.from(row[0])+" ") {
			on, script = table{row[0], row[2]}.String(), script+fmt.Sprintf("DROP TRIGGER IF EXISTS %s;\n", table{row[0], row[1]})
		}
	}
	return on, script, err
}

func (c changeTable) RemoveTriggerSQL(ctx context.Context, trigger string) (on, statements string, err error) {
	on, statements, err = c.dropSQL(ctx, trigger)
	return on, fmt.Sprintf("DELETE FROM %s WHERE name = %s;\n", c.registry(), quoteForScript(trigger)) + statements, err
}

func (c changeTable) RemoveSQL(ctx context.Context) (string, error) {
	_, statements, err := c.dropSQL(ctx, store.TriggerPrefix(c.name))
	return statements + fmt.Sprintf("DROP TABLE IF EXISTS %s, %s;\n", c.table, c.registry()), err
}
