package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"lockstep/internal/store"
	"lockstep/internal/store/mysql/lexer"
)

// volatile are the built-in functions whose results can change while the rows do not.
var volatile = strings.Fields(`now sysdate curdate curtime current_date current_time current_timestamp localtime localtimestamp
	utc_date utc_time utc_timestamp rand random_bytes uuid uuid_short uuid_v4 uuid_v7 sys_guid nextval lastval
	connection_id user current_user session_user system_user current_role last_insert_id row_count found_rows load_file`)

const functionsSQL = `SELECT routine_schema, routine_name, routine_definition, last_altered FROM information_schema.routines
	WHERE routine_schema = %[1]s AND routine_type = 'FUNCTION'`

// functions returns the stored functions in the schemas of these names.
func (d *database) functions(ctx context.Context, near []table) (found facts, err error) {
	err = d.Once(ctx, func(s *session) (err error) {
		found, err = s.facts(functionsSQL, near)
		return err
	})
	return found, err
}

// tracer reads SQL itself, as MariaDB keeps no record of what a view uses.
type tracer struct {
	db    *database
	trace store.Trace
	seen  map[table]bool
}

func (d *database) Trace(ctx context.Context, view *store.View) (store.Trace, error) {
	t := tracer{db: d, seen: map[table]bool{}}
	err := t.follow(ctx, d.schema, "SELECT 1 FROM "+view.Relation.Name+" t WHERE "+view.Where)
	slices.Sort(t.trace.Reads)
	slices.Sort(t.trace.Functions)
	return store.Trace{Reads: slices.Compact(t.trace.Reads), Functions: slices.Compact(t.trace.Functions), Hidden: t.trace.Hidden, Shape: digest(t.trace.Shape)}, err
}

func (t *tracer) follow(ctx context.Context, schema, text string) error {
	tokens, err := lexer.Split(text)
	if err != nil {
		return store.Refusal(err.Error())
	}
	uses := lexer.Find(tokens)
	if uses.Variables {
		t.trace.Functions = append(t.trace.Functions, "a variable")
	}
	for i := range len(tokens) - 2 {
		if tokens[i].Is("unix_timestamp") && tokens[i+2].Is(")") {
			t.trace.Functions = append(t.trace.Functions, "unix_timestamp()")
		}
	}
	if err := t.followCalls(ctx, schema, uses.Calls); err != nil {
		return err
	}
	for _, name := range uses.Tables {
		if err := t.followTable(ctx, table{cmp.Or(name.Schema, schema), name.Name}, name.Schema != ""); err != nil {
			return err
		}
	}
	return nil
}

// followTable takes a qualified name for a table even if the role cannot see it. A bare one may be a WITH clause's.
func (t *tracer) followTable(ctx context.Context, name table, qualified bool) error {
	var tables, views facts
	candidates := []table{name, {name.schema, strings.ToLower(name.name)}}
	err := t.db.Once(ctx, func(s *session) (err error) {
		if tables, err = s.facts(tablesSQL, candidates); err == nil {
			views, err = s.facts(viewsSQL, candidates)
		}
		return err
	})
	found, exists := tables.first(candidates)
	if found = cmp.Or(found, name); err != nil || !exists && !qualified || slices.Contains(t.trace.Reads, found.String()) {
		return err
	}
	if t.trace.Reads = append(t.trace.Reads, found.String()); !exists || tables[found][0][0] != "VIEW" {
		return nil
	}
	if views[found] == nil || views[found][0][0] == "" {
		t.trace.Hidden = append(t.trace.Hidden, found.String())
		return nil
	}
	return t.follow(ctx, found.schema, views[found][0][0])
}

func (t *tracer) followCalls(ctx context.Context, schema string, calls []lexer.Name) error {
	var names []table
	for _, call := range calls {
		if name := strings.ToLower(call.Name); call.Schema == "" && slices.Contains(volatile, name) {
			t.trace.Functions = append(t.trace.Functions, name+"()")
		} else {
			names = append(names, table{cmp.Or(call.Schema, schema), call.Name})
		}
	}
	if len(names) == 0 {
		return nil
	}
	stored, err := t.db.functions(ctx, names)
	for _, name := range names {
		for function, rows := range stored {
			if function.schema != name.schema || !strings.EqualFold(function.name, name.name) || t.seen[function] {
				continue
			}
			t.seen[function], t.trace.Shape = true, t.trace.Shape+fmt.Sprint(function, rows)
			// DETERMINISTIC is only its author's word, so the body counts. One that is hidden, or calls a procedure, may do anything.
			body, unreadable := lexer.Split(rows[0][0])
			if unreadable != nil || len(body) == 0 || slices.ContainsFunc(body, func(t lexer.Token) bool { return t.Is("call") }) {
				t.trace.Functions = append(t.trace.Functions, function.name+"()")
			} else if err := t.follow(ctx, function.schema, rows[0][0]); err != nil {
				return err
			}
		}
	}
	return err
}
