package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqlrows"
	"lockstep/internal/store/internal/sqltext"
)

// ordered is an expression that sorts as it compares. An enum sorts by its labels' positions, but compares by their texts.
func ordered(c store.Column) string {
	if c.IsEnum {
		return "CONCAT(" + nameOf(c) + ")"
	}
	return nameOf(c)
}

// beyond is (expressions) > (bounds), in the form for which the server uses an index.
func beyond(expressions, bounds []string) string {
	test := expressions[0] + " > " + bounds[0]
	if len(expressions) > 1 {
		test += " OR " + expressions[0] + " = " + bounds[0] + " AND " + beyond(expressions[1:], bounds[1:])
	}
	return "(" + test + ")"
}

func literals(columns []store.Column, ids []string) []string {
	return sqltext.Each(columns, func(i int, c store.Column) string { return idLiteral(c, ids[i]) })
}

func notNull(c store.Column) string { return nameOf(c) + " IS NOT NULL" }

func idSQL(c store.Column) string { return idText(c, nameOf(c)) }

func (d *database) List(ctx context.Context, relation *store.Relation, order []store.Column, after []string, limit int, where string) ([][]string, error) {
	tests := each(order, notNull)
	if after != nil {
		tests = append(tests, beyond(each(order, ordered), literals(order, after)))
	}
	return sqlrows.Texts(d.collectOf(ctx, relation, where, fmt.Sprintf("SELECT %s FROM %s t WHERE %s ORDER BY %s LIMIT %d",
		sqltext.Commas(each(order, idSQL)), relation.Name, strings.Join(tests, " AND ")+sqltext.And(where), sqltext.Commas(each(order, ordered)), limit)))
}

// Related orders by the values and then by their bytes, because values that a column calls equal may stand for different keys.
func (d *database) Related(ctx context.Context, relation *store.Relation, match []store.Column, ids [][]string, out []store.Column, after []string, limit int) ([][]string, error) {
	if ids = sqltext.TextIDs(ids, len(match)); len(ids) == 0 {
		return nil, nil
	}
	order := slices.Concat(each(out, ordered), each(out, func(c store.Column) string { return "CAST(CONVERT(" + idSQL(c) + " USING utf8mb4) AS BINARY)" }))
	tests := append(each(out, notNull), matchSQL(match, ids))
	if after != nil {
		tests = append(tests, beyond(order, slices.Concat(literals(out, after), each(after, quoteBytes))))
	}
	return sqlrows.Texts(d.collectOf(ctx, relation, "", fmt.Sprintf("SELECT %s FROM %s t WHERE %s GROUP BY %[4]s ORDER BY %[4]s LIMIT %d",
		sqltext.Commas(each(out, idSQL)), relation.Name, strings.Join(tests, " AND "), sqltext.Commas(order), limit)))
}
