package postgres

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/lib/pq"

	"lockstep/internal/store"
)

// sideEffectsSQL has a row, or several, if the relation is not Plain. It runs in each batch, so it is kept cheap.
func sideEffectsSQL(relation *store.Relation) string {
	table := pq.QuoteLiteral(relation.Name) + "::regclass"
	triggers := `SELECT '` + sideEffectTag + `' FROM pg_trigger WHERE NOT tgisinternal AND NOT starts_with(tgname, 'lockstep_') AND tgrelid`
	others := ` UNION ALL SELECT '` + sideEffectTag + `' FROM pg_class WHERE oid = ` + table
	if relation.Partitioned {
		return triggers + " = ANY(ARRAY(SELECT relid::oid FROM pg_partition_tree(" + table + ")))" + others + " AND relhasrules"
	}
	return triggers + " = " + table + others + " AND (relhasrules OR relhassubclass)"
}

const sideEffectTag = "side effect"

// A row for each integer or numeric column that nothing but checks constrains, with those checks.
const traitsSQL = `WITH t AS (SELECT * FROM pg_class WHERE oid = $1::regclass)
	SELECT NOT EXISTS (%s) AS plain,
		ARRAY(SELECT a.attname::text FROM pg_constraint JOIN pg_attribute a ON a.attrelid = confrelid AND a.attnum = ANY(confkey)
			WHERE confrelid = t.oid AND confupdtype IN ('c', 'n', 'd')) AS cascading,
		coalesce(attname, '') AS name,
		ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint
			WHERE conrelid = t.oid AND conkey && ARRAY[attnum, 0::int2] AND contype <> 'n') AS checks,
		ARRAY(SELECT a.attname::text FROM pg_index JOIN pg_attribute a ON a.attrelid = indrelid
			WHERE indrelid = t.oid AND (indisunique OR indisexclusion) AND (a.attnum = ANY(indkey) OR EXISTS (
				SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = indexrelid
					AND refobjid = t.oid AND refobjsubid = a.attnum))) AS exclusive
	FROM t LEFT JOIN pg_attribute ON attrelid = t.oid AND attnum > 0
		AND atttypid = ANY('{int2,int4,int8,numeric}'::regtype[]) AND atttypmod = -1
		AND NOT relhassubclass AND NOT relispartition AND NOT relrowsecurity
		AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = t.oid AND attgenerated <> '')
		AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = t.oid AND (indisunique OR indisexclusion)
			AND (attnum = ANY(indkey) OR indexprs IS NOT NULL OR indpred IS NOT NULL))`

func (p *database) Traits(ctx context.Context, relation *store.Relation) (store.Traits, error) {
	var columns []struct {
		Plain                        bool
		Name                         string
		Checks, Exclusive, Cascading pq.StringArray
	}
	err := p.Once(ctx, func(s *session) error {
		columns = nil
		// Printing a check locks its table, so this too needs the lock timeout.
		if err := s.exec(begin(ctx)); err != nil {
			return err
		}
		if err := s.Conn.SelectContext(context.Background(), &columns, fmt.Sprintf(traitsSQL, sideEffectsSQL(relation)), relation.Name); err != nil {
			return classify(err)
		}
		return s.exec("ROLLBACK")
	})
	traits := store.Traits{Ranged: map[string]bool{}}
	for _, c := range columns {
		traits.Plain, traits.Exclusive, traits.Cascading = c.Plain, c.Exclusive, c.Cascading
		traits.Ranged[c.Name] = c.Plain && !slices.ContainsFunc(c.Checks, func(check string) bool { return !isRangeCheck(check) })
	}
	return traits, err
}

const (
	operand    = `\(?(?:[a-z_][a-z0-9_]*|"[^"]+"|[0-9.]+|'-?[0-9.]+')\)?(?:::(?:smallint|integer|bigint|numeric)\)?)*`
	comparison = `\(+` + operand + ` [<>]=? \(?` + operand + `\)+`
)

// isRangeCheck recognises comparisons joined by AND, as PostgreSQL prints them. NOT VALID does not
// match, since the row's first value may then lie outside the range.
var isRangeCheck = regexp.MustCompile(`^CHECK ` + comparison + `(?: AND ` + comparison + `)*$`).MatchString
