package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqltext"
)

var (
	quotedText = regexp.MustCompile(`'[^']*'`)
	called     = regexp.MustCompile(`"([^"]+)"\(|(\w+)\(`)
	operator   = regexp.MustCompile(` ([-+*/<>=~!@#%^&|?]+) |OPERATOR\(\w+\.([^)]+)\)`)
	clock      = regexp.MustCompile(`\b(CURRENT_(DATE|TIME|TIMESTAMP)|LOCALTIME(STAMP)?)\b`)
	// The planner turns these into a fixed time, so they show only in the statement's own text.
	moment = regexp.MustCompile(`(?i)'(now|today|tomorrow|yesterday)'`)
	// These are not immutable only because they print values, under settings that the proxy fixes.
	printing = regexp.MustCompile(`json|^(concat|concat_ws|format|array_to_string|to_char|to_number|to_date|quote_literal|quote_nullable|convert_from|convert_to)$`)
)

// Planning a statement locks every relation that it reads, through any view, policy or inlined function.
const tracedSQL = `WITH locked AS (SELECT relation AS oid FROM pg_locks WHERE pid = pg_backend_pid() AND relation >= 16384)
	SELECT 'reads', format('%%I.%%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE c.oid IN (TABLE locked) AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid AND inhparent IN (TABLE locked))
	UNION ALL SELECT 'sequence', relname FROM pg_class WHERE oid IN (TABLE locked) AND relkind = 'S'
	UNION ALL SELECT CASE WHEN bool_and(oid < 16384) THEN 'builtin' ELSE 'own' END, proname FROM pg_proc WHERE proname = ANY(%s)
		GROUP BY proname HAVING bool_and(provolatile <> 'i') OR bool_or(provolatile <> 'i' AND oid >= 16384)
	UNION ALL SELECT DISTINCT 'own', proname FROM pg_operator o JOIN pg_proc p ON p.oid = oprcode
		WHERE o.oid >= 16384 AND provolatile <> 'i' AND oprname = ANY(%s)
	UNION ALL SELECT 'shape', oid || '.' || xmin FROM pg_proc WHERE proname = ANY(%s) AND oid >= 16384 ORDER BY 1, 2; ROLLBACK`

func (p *database) Trace(ctx context.Context, view *store.View) (trace store.Trace, err error) {
	query := "SELECT " + sqltext.Commas(sqltext.Qualified(slices.Concat(view.Keys, view.Columns))) + " FROM " + view.Relation.Name + " t WHERE true" + sqltext.And(view.Where)
	err = p.Once(ctx, func(s *session) error {
		var plan strings.Builder
		explain := begin(ctx) + "SET TRANSACTION READ ONLY; SET LOCAL jit = off; EXPLAIN (VERBOSE, COSTS OFF) " + query
		if err := s.query(explain, func(row []sql.NullString) { plan.WriteString(row[0].String + "\n") }); err != nil {
			return err
		}
		code := quotedText.ReplaceAllString(plan.String(), "''")
		trace = store.Trace{Functions: slices.Compact(slices.Sorted(slices.Values(append(clock.FindAllString(code, -1), moment.FindAllString(query, -1)...))))}
		return s.query(fmt.Sprintf(tracedSQL, namesIn(code, called), namesIn(code, operator), namesIn(strings.ToLower(query), called)), func(row []sql.NullString) {
			switch kind, name := row[0].String, row[1].String; {
			case kind == "reads":
				trace.Reads = append(trace.Reads, name)
			case kind == "sequence":
				trace.Functions = append(trace.Functions, "the sequence "+name)
			case kind == "shape":
				trace.Shape += name + " "
			case kind == "own" || !printing.MatchString(name):
				trace.Functions = append(trace.Functions, name+"()")
			}
		})
	})
	return trace, err
}

// namesIn returns an array of what either of a pattern's groups finds.
func namesIn(code string, pattern *regexp.Regexp) string {
	names := []sql.NullString{{}}
	for _, match := range pattern.FindAllStringSubmatch(code, -1) {
		names = append(names, sql.NullString{String: match[1] + match[2], Valid: true})
	}
	return arrayLiteral(names, "name")
}
