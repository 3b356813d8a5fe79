package postgres

import (
	"context"
	"fmt"
	"strings"
	"sync"
)

// userTypesSQL gives the columns' types that are not built in, and those under their domains.
const userTypesSQL = `LATERAL (WITH RECURSIVE used(oid) AS (
		SELECT atttypid FROM pg_attribute WHERE attrelid = ANY(oids) AND attnum > 0 AND atttypid >= 16384
		UNION SELECT (SELECT typbasetype FROM pg_type t WHERE t.oid = used.oid) FROM used WHERE oid >= 16384)
	SELECT array_agg(oid) AS types FROM used WHERE oid >= 16384) u`

// Version sums up the catalogs' rows about the relations. Any change to such a row gives it another xmin.
func (p *database) Version(ctx context.Context, names []string) (string, error) {
	if len(names) == 0 {
		return "", nil
	}
	var sums strings.Builder
	for _, rows := range []string{
		"pg_class WHERE oid = ANY(oids)", "pg_inherits WHERE inhrelid = ANY(oids)", "pg_index WHERE indrelid = ANY(oids)",
		"pg_trigger WHERE tgrelid = ANY(oids)", "pg_rewrite WHERE ev_class = ANY(oids)", "pg_policy WHERE polrelid = ANY(oids)",
		"pg_attribute WHERE attrelid = ANY(oids) AND attnum > 0", "pg_enum", "pg_proc WHERE oid >= 16384",
		"pg_type WHERE oid = ANY(types)", "pg_namespace WHERE oid = ANY(ARRAY(SELECT typnamespace FROM pg_type WHERE oid = ANY(types)))",
		"pg_attribute WHERE attrelid = ANY(ARRAY(SELECT typrelid FROM pg_type WHERE oid = ANY(types)))",
	} {
		fmt.Fprintf(&sums, ", (SELECT count(*) || '.' || sum(xmin::text::int8) FROM %s)", rows)
	}
	rows, err := p.versions.ask(ctx, p, askedSQL(names)+" SELECT md5(concat_ws('/', ARRAY(SELECT oid FROM asked ORDER BY i)"+sums.String()+
		")) FROM (SELECT array_agg(oid) AS oids FROM family) f, "+userTypesSQL)
	if err != nil {
		return "", err
	}
	return rows[0][0], nil
}

// cachedQuery is a query that is asked again and again. While no transaction ends, its answer stays, and costs next to nothing.
type cachedQuery struct {
	mu            sync.Mutex
	query, moment string
	rows          [][]string
}

func (s *cachedQuery) ask(ctx context.Context, p *database, query string) ([][]string, error) {
	now, err := p.ask(ctx, "SELECT txid_current_snapshot() || ' ' || pg_postmaster_start_time()")
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	rows, stands := s.rows, s.query == query && s.moment == now[0][0]
	s.mu.Unlock()
	if stands {
		return rows, nil
	}
	if rows, err = p.ask(ctx, query); err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.query, s.moment, s.rows = query, now[0][0], rows
	}
	return rows, err
}
