package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqlrows"
	"lockstep/internal/store/mysql/lexer"
)

const sideEffectTag = "side effect"

// sideEffectsSQL has a row for each of the app's own triggers on a table.
func sideEffectsSQL(t table) string {
	return fmt.Sprintf(`SELECT '%s' FROM information_schema.triggers WHERE event_object_schema = %s AND event_object_table = %s AND trigger_name NOT LIKE 'lockstep\_%%'`,
		sideEffectTag, quote(t.schema), quote(t.name))
}

func (d *database) Traits(ctx context.Context, relation *store.Relation) (traits store.Traits, err error) {
	if !relation.IsTable {
		return traits, nil
	}
	t := tableOf(relation)
	err = d.Once(ctx, func(s *session) error {
		rights, err := s.rights()
		if err != nil {
			return err
		}
		keys, err := s.cascadingKeys()
		if err != nil {
			return err
		}
		rows, err := sqlrows.Texts(s.collect(s.server.noWait("SHOW CREATE TABLE "+t.String(), false) + sideEffectsSQL(t)))
		if refused(err) { // The role has rights on some columns only.
			traits = store.Traits{Exclusive: slices.Concat(relation.Unique...), Cascading: keys.Passed(t)}
			return nil
		} else if err != nil {
			return err
		}
		traits = traitsOf(relation, rows[0][1])
		// A role without the right sees no triggers.
		traits.Plain, traits.Cascading = len(rows) == 1 && rights.has("TRIGGER", t), keys.Passed(t)
		if !traits.Plain {
			clear(traits.Ranged)
		}
		return nil
	})
	return traits, err
}

// traitsOf reads a CREATE TABLE, which shows more of the constraints than information_schema does to most roles.
func traitsOf(relation *store.Relation, definition string) store.Traits {
	traits := store.Traits{Ranged: map[string]bool{}}
	tokens, _ := lexer.Split(definition)
	items, options := lexer.Items(tokens)
	has := func(tokens []lexer.Token, words ...string) bool {
		return slices.ContainsFunc(tokens, func(t lexer.Token) bool { return t.Is(words...) })
	}
	generates := slices.ContainsFunc(relation.Columns, func(c store.Column) bool { return c.Generated })
	simple := len(items) > 0 && !generates && !relation.Partitioned && !has(options, "versioning")
	for _, c := range relation.Columns {
		traits.Ranged[c.Name] = simple && strings.Contains(c.Type, "int") && integers[c.Type] != 0
	}
	for _, item := range items {
		check := slices.IndexFunc(item, func(t lexer.Token) bool { return t.Is("check") })
		unique := has(item, "unique", "primary")
		if !unique && !has(item, "foreign", "auto_increment") && (check < 0 || isRangeCheck(item[check+1:])) {
			continue
		}
		for _, c := range relation.Columns {
			if !slices.ContainsFunc(item, func(t lexer.Token) bool { return t.Kind == lexer.Quoted && strings.EqualFold(t.Text, c.Name) }) {
				continue
			}
			if traits.Ranged[c.Name] = false; unique && c.Generated { // Any column may feed it.
				traits.Exclusive = each(relation.Columns, func(c store.Column) string { return c.Name })
			} else if unique {
				traits.Exclusive = append(traits.Exclusive, c.Name)
			}
		}
	}
	return traits
}

const (
	operand    = `(?:c|-?n|-\(n\))`
	comparison = `\(*` + operand + `(?:[<>]=?` + operand + `|~` + operand + `&` + operand + `)\)*`
)

var rangeShape = regexp.MustCompile(`^` + comparison + `(?:&` + comparison + `)*$`)

// isRangeCheck recognises comparisons joined by AND, as the servers print them.
func isRangeCheck(tokens []lexer.Token) bool {
	return rangeShape.MatchString(strings.Join(each(tokens, func(t lexer.Token) string {
		switch {
		case t.Kind == lexer.Quoted:
			return "c"
		case t.Kind == lexer.Number:
			return "n"
		case t.Is("and"):
			return "&"
		case t.Is("between"):
			return "~"
		case t.Is("(", ")", "<", ">", "=", "-"):
			return t.Text
		}
		return "?"
	}), ""))
}
