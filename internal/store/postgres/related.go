package postgres

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/lib/pq"

	"lockstep/internal/mapping/keypattern"
	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqltext"
)

func (p *database) Related(ctx context.Context, relation *store.Relation, match []store.Column, ids [][]string,
	out []store.Column, after []string, limit int,
) ([][]string, error) {
	view := &store.View{Relation: relation, Keys: match}
	statement := sqltext.Related{Relation: relation, Values: sqltext.Qualified(out), Bytewise: `"C"`, Limit: limit}
	if len(after) > 0 {
		statement.After = slices.Concat(
			sqltext.Each(out, func(i int, c store.Column) string { return pq.QuoteLiteral(after[i]) + "::" + c.Type }),
			sqltext.Each(out, func(i int, _ store.Column) string { return pq.QuoteLiteral(after[i]) }))
	}
	find := func(ids [][]string) ([][]string, error) {
		if len(ids) == 0 {
			return nil, nil
		}
		statement.Match = setOf(view, ids).condition(arrayLiteral)
		return p.ask(ctx, statement.String())
	}
	ids = slices.DeleteFunc(sqltext.TextIDs(ids, len(match)), func(id []string) bool { return hasBadInteger(match, id) })
	found, err := find(ids)
	if !errors.As(err, new(store.Refusal)) {
		return found, err
	}
	// One id that its type refuses fails the statement. A cast that fails with no id at all is a real error.
	casts := sqltext.Each(match, func(_ int, c store.Column) string { return "NULL::" + c.Type + "[]" })
	if _, err := p.ask(ctx, "SELECT "+sqltext.Commas(casts)); err != nil {
		return nil, err
	}
	if ids, err = p.castable(ctx, view, ids); err != nil {
		return nil, err
	}
	return find(ids)
}

func setOf(view *store.View, ids [][]string) *rowSet {
	set := &rowSet{view: view}
	for _, id := range ids {
		set.rows = append(set.rows, &store.Row{View: view, IDs: strings.Join(id, store.Separator)})
	}
	return set
}

var integerBits = map[keypattern.Type]int{keypattern.Int16: 16, keypattern.Int32: 32, keypattern.Int64: 64}

// hasBadInteger saves castable's round trips for the commonest type.
func hasBadInteger(columns []store.Column, id []string) bool {
	for i, column := range columns {
		if bits, ok := integerBits[column.IDType]; ok && column.IsID {
			if _, err := strconv.ParseInt(strings.TrimSpace(id[i]), 10, bits); err != nil {
				return true
			}
		}
	}
	return false
}

// castable returns the ids that are values of the keys' types. It finds them by halving, since
// only PostgreSQL 16 and later can test a value without failing.
func (p *database) castable(ctx context.Context, view *store.View, ids [][]string) ([][]string, error) {
	_, err := p.ask(ctx, "SELECT num_nulls("+sqltext.Commas(setOf(view, ids).idArrays(arrayLiteral))+")")
	if !errors.As(err, new(store.Refusal)) {
		return ids, err
	}
	if len(ids) == 1 {
		return nil, nil
	}
	first, err := p.castable(ctx, view, ids[:len(ids)/2])
	if err != nil {
		return nil, err
	}
	second, err := p.castable(ctx, view, ids[len(ids)/2:])
	return slices.Concat(first, second), err
}
