package postgres

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/lib/pq"

	"lockstep/internal/mapping/keypattern"
	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqlrows"
	"lockstep/internal/store/internal/sqltext"
)

var idTypes = map[string]keypattern.Type{
	"int2": keypattern.Int16, "int4": keypattern.Int32, "int8": keypattern.Int64, "numeric": keypattern.Decimal, "uuid": keypattern.UUID,
	"text": keypattern.Text, "varchar": keypattern.Text, "bpchar": keypattern.Padded, "citext": keypattern.Folded,
	"date": keypattern.Date, "inet": keypattern.Inet, "cidr": keypattern.Inet, "bool": keypattern.Bool,
}

// askedSQL numbers the relations that some names lead to, and lists each with its descendants.
func askedSQL(names []string) string {
	var exact, folded []sql.NullString
	for _, name := range names {
		e, f := spellings(name)
		exact, folded = append(exact, sql.NullString{String: e, Valid: true}), append(folded, sql.NullString{String: f, Valid: true})
	}
	return `SET LOCAL jit = off; WITH RECURSIVE asked AS MATERIALIZED (SELECT i - 1 AS i, coalesce(to_regclass(e), to_regclass(f))::oid AS oid
			FROM unnest(` + arrayLiteral(exact, "text") + `, ` + arrayLiteral(folded, "text") + `) WITH ORDINALITY u(e, f, i)),
		family(i, oid) AS (SELECT i, oid FROM asked UNION SELECT i, inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid)`
}

// typeSQL describes the type whose oid is a.atttypid, as the fields of a columnType.
const typeSQL = `(WITH RECURSIVE domain AS (SELECT * FROM pg_type WHERE oid = a.atttypid UNION ALL SELECT t.* FROM domain d JOIN pg_type t ON t.oid = d.typbasetype),
		part(oid) AS (SELECT a.atttypid WHERE a.atttypid >= 16384 UNION SELECT inside FROM part JOIN pg_type t USING (oid), LATERAL (
			VALUES (typbasetype), (typelem) UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid) i(inside) WHERE inside >= 16384)
	SELECT json_build_object('name', typname, 'type', format('%I.%I', (SELECT nspname FROM pg_namespace WHERE oid = typnamespace), typname), 'enum', typtype = 'e',
		'unicode', CASE WHEN typname = 'citext' AND getdatabaseencoding() = 'UTF8' THEN lower(chr(201)) <> chr(201) END,
		'shape', ARRAY(SELECT oid || '.' || xmin FROM pg_enum WHERE enumtypid IN (TABLE part)
			UNION ALL SELECT attname || '.' || atttypid FROM pg_attribute WHERE attrelid IN (SELECT typrelid FROM pg_type JOIN part USING (oid)) ORDER BY 1)::text)
	FROM domain WHERE typtype <> 'd')`

type columnType struct {
	Name, Type, Shape string
	Enum, Unicode     bool
}

func (t columnType) column(name string) store.Column {
	c := store.Column{Name: name, Type: t.Type, Binary: t.Name == "bytea", IsEnum: t.Enum, Inexact: t.Name == "citext", Shape: t.Shape}
	c.IDType, c.IsID = idTypes[t.Name]
	switch {
	case t.Enum:
		c.IDType, c.IsID = keypattern.Text, true
	case c.IDType == keypattern.Folded && !t.Unicode:
		c.IDType = keypattern.FoldedASCII
	}
	return c
}

// A refresh always updates a materialized view's row of pg_class, and so does each change to a trigger its own.
const relationsSQL = `, types AS MATERIALIZED (SELECT atttypid, ` + typeSQL + ` AS about
		FROM (SELECT DISTINCT atttypid FROM pg_attribute WHERE attrelid = ANY(ARRAY(SELECT oid FROM asked)) AND attnum > 0 AND NOT attisdropped) a),
	members AS (SELECT i, array_agg(family.oid) AS oids, string_agg(family.oid || '.' || (SELECT relfilenode FROM pg_class WHERE oid = family.oid) ||
		ARRAY(SELECT xmin FROM pg_inherits WHERE inhrelid = family.oid)::text, ' ' ORDER BY family.oid) AS files FROM family GROUP BY i)
	SELECT i, json_build_object('name', format('%I.%I', n.nspname, c.relname), 'istable', relkind IN ('r', 'p'), 'partitioned', relkind = 'p',
		'isview', relkind = 'v', 'issnapshot', relkind = 'm', 'unlogged', relpersistence <> 'p', 'haspolicies', relrowsecurity,
		'ischild', EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid OFFSET 0),
		'shape', md5(concat_ws('/', files, CASE WHEN relkind = 'm' THEN c.xmin END, relrowsecurity, relforcerowsecurity,
			ARRAY(SELECT xmin FROM pg_policy WHERE polrelid = c.oid ORDER BY oid),
			ARRAY(SELECT r.xmin::text || ARRAY(SELECT p.xmin FROM pg_depend JOIN pg_proc p ON p.oid = refobjid AND refclassid = 'pg_proc'::regclass
				WHERE classid = 'pg_rewrite'::regclass AND objid = r.oid ORDER BY p.oid)::text FROM pg_rewrite r WHERE ev_class = c.oid AND ev_type = '1'))),
		'triggers', (SELECT json_object_agg(tgname, states) FROM (SELECT tgname, md5(string_agg(oid || '.' || xmin, ' ' ORDER BY oid)) AS states
			FROM pg_trigger WHERE tgrelid = ANY(oids) AND starts_with(tgname, 'lockstep_') GROUP BY tgname) t),
		'attributes', ARRAY(SELECT json_build_object('name', attname, 'generated', attgenerated <> '', 'type', about,
				'exact', (about->>'name' = 'citext' OR attcollation > 100) AND EXISTS (
					SELECT FROM pg_index, array_position(indkey::int2[], attnum) k WHERE indrelid = c.oid AND indisunique AND (indcollation[k] <> attcollation
						OR about->>'name' = 'citext' AND (SELECT opcintype < 16384 FROM pg_opclass WHERE oid = indclass[k])) OFFSET 0),
				'inexact', (SELECT NOT collisdeterministic FROM pg_collation WHERE oid = attcollation), 'shape', concat_ws('.', attnum, atttypid, atttypmod, attcollation))
			FROM pg_attribute JOIN types USING (atttypid) WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
		'unique', ARRAY(SELECT to_json(ARRAY(SELECT attname FROM pg_attribute
				WHERE attrelid = indrelid AND attnum = ANY((indkey::int2[])[0:indnkeyatts - 1]) ORDER BY array_position(indkey::int2[], attnum)))
			FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL ORDER BY NOT indisprimary, indexrelid))
	FROM asked JOIN members USING (i) JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p', 'v', 'm', 'f')`

func (p *database) InspectAll(ctx context.Context, names []string) (map[string]*store.Relation, error) {
	relations := map[string]*store.Relation{}
	if len(names) == 0 {
		return relations, nil
	}
	rows, err := p.ask(ctx, askedSQL(names)+relationsSQL)
	for _, row := range rows {
		var found struct {
			store.Relation
			Unlogged   bool
			Attributes []struct {
				Name, Shape        string
				Generated, Inexact bool
				Exact              bool // a unique index tells apart the spellings that the column calls equal
				Type               columnType
			}
		}
		if err := json.Unmarshal([]byte(row[1]), &found); err != nil {
			return nil, err
		}
		for _, a := range found.Attributes {
			c := a.Type.column(a.Name)
			c.Generated, c.Inexact, c.Shape = a.Generated, c.Inexact || a.Inexact, a.Shape+c.Shape
			if a.Exact && c.Inexact {
				c.IDType, c.Inexact = keypattern.Text, false
			}
			found.Columns = append(found.Columns, c)
		}
		if found.Unlogged {
			found.Unsafe = "is unlogged, so a crash would empty it behind the cache; use ALTER TABLE ... SET LOGGED"
		}
		i, _ := strconv.Atoi(row[0])
		relations[names[i]] = &found.Relation
	}
	return relations, err
}

func (p *database) Inspect(ctx context.Context, name string) (*store.Relation, error) {
	found, err := p.InspectAll(ctx, []string{name})
	if err == nil && found[name] == nil {
		err = store.NoSuchRelation(name)
	}
	return found[name], err
}

// spellings gives the name with its case kept, and as SQL would fold it. A quoted name is taken as SQL.
func spellings(name string) (exact, folded string) {
	if strings.Contains(name, `"`) {
		return name, name
	}
	parts := strings.SplitN(name, ".", 2)
	for i := range parts {
		parts[i] = pq.QuoteIdentifier(parts[i])
	}
	exact = strings.Join(parts, ".")
	return exact, strings.ToLower(exact)
}

// InspectQuery keeps the driver's names for the types, which fingerprints hold.
func (p *database) InspectQuery(ctx context.Context, query string) (relation *store.Relation, err error) {
	err = p.Once(ctx, func(s *session) error {
		if err := s.exec(begin(ctx) + "SET TRANSACTION READ ONLY; SET LOCAL jit = off"); err != nil {
			return err
		}
		relation, err = sqlrows.DescribeQuery(context.Background(), s.Conn, query, func(name, typeName string) store.Column {
			return store.Column{Name: name, Type: strings.ToLower(typeName)}
		})
		if err != nil {
			return classify(err)
		}
		aliases := sqltext.Each(relation.Columns, func(i int, _ store.Column) string { return "c" + strconv.Itoa(i) })
		types := sqltext.Each(relation.Columns, func(i int, _ store.Column) string { return "pg_typeof(" + aliases[i] + ")::oid" })
		i := 0
		return s.query(fmt.Sprintf(`SELECT %s FROM (SELECT) one LEFT JOIN (SELECT * FROM %s t LIMIT 0) t(%s) ON true,
			unnest(ARRAY[%s]) WITH ORDINALITY a(atttypid, i) ORDER BY i; ROLLBACK`, typeSQL, relation.Name, sqltext.Commas(aliases), sqltext.Commas(types)),
			func(row []sql.NullString) {
				var t columnType
				_ = json.Unmarshal([]byte(row[0].String), &t) // With none, the column cannot be a key.
				c := t.column(relation.Columns[i].Name)
				c.Type, c.Cast = relation.Columns[i].Type, c.Type
				relation.Columns[i], i = c, i+1
			})
	})
	return relation, err
}
