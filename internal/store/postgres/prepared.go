package postgres

import (
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"reflect"
	"strconv"
	"strings"
	"time"
)

const (
	// maxPrepared bounds the plans that a server process keeps for the proxy.
	maxPrepared = 128
	// preparedLife is how long a full set stays before it makes room for statements that are in use now.
	preparedLife = time.Minute
	preparedTag  = "prepared"
)

// statement writes one SQL statement, whose values all enter it through the given function.
type statement func(array arrayFunc) string

// arrayFunc gives the expression of an array with these elements.
type arrayFunc func(values []sql.NullString, elementType string) string

// prepared is the statements that one connection has prepared. Planning a batch's statements costs the server
// more than running them. PREPARE and EXECUTE, unlike the protocol's own messages, let them share a round trip.
type prepared struct {
	prefix  string            // of this connection's names; "" behind a pooler, where nothing is prepared
	names   map[string]string // by text
	pending map[string]string // likewise, until the server confirms them or the round trip ends
	count   int               // of names given out
	since   time.Time
}

// newPrepared takes the pid of the server's process. A pooler gives its clients another pid to cancel by,
// and may give them another process for each transaction. lib/pq does not export that pid.
func newPrepared(conn driver.Conn, pid string) *prepared {
	p := &prepared{names: map[string]string{}, pending: map[string]string{}, since: time.Now()}
	if given := reflect.Indirect(reflect.ValueOf(conn)).FieldByName("pid"); given.CanInt() && strconv.FormatInt(given.Int(), 10) == pid {
		p.prefix = "lockstep_" + strings.ToLower(rand.Text()[:8]) + "_"
	}
	return p
}

// sql returns the text that runs a statement. Texts must be sent in the order in which they were asked for.
func (p *prepared) sql(s statement) string {
	if p.prefix == "" {
		return s(arrayLiteral) + ";"
	}
	var arguments []string
	text := s(func(values []sql.NullString, elementType string) string {
		arguments = append(arguments, arrayText(values))
		// The subselect hides the elements from the planner, which would otherwise plan anew for each few.
		return "(SELECT $" + strconv.Itoa(len(arguments)) + "::text::" + elementType + "[])::" + elementType + "[]"
	})
	name, known := p.names[text]
	switch {
	case !known:
		return p.prepare(text) + s(arrayLiteral) + ";"
	case len(arguments) == 0:
		return "EXECUTE " + name + ";"
	}
	return "EXECUTE " + name + "(" + strings.Join(arguments, ",") + ");"
}

// prepare has the server confirm the statement with a row. It outlives a rollback, but an earlier error would skip it.
func (p *prepared) prepare(text string) (statements string) {
	if _, asked := p.pending[text]; asked {
		return ""
	}
	if p.count > 0 && p.count%maxPrepared == 0 {
		if time.Since(p.since) < preparedLife || len(p.pending) > 0 {
			return ""
		}
		clear(p.names)
		statements, p.since = "DEALLOCATE ALL;", time.Now()
	}
	p.count++
	name := p.prefix + strconv.Itoa(p.count)
	p.pending[text] = name
	return statements + "PREPARE " + name + " AS " + text + "; SELECT '" + preparedTag + "', '" + name + "';"
}

// confirm takes the row that prepare asked for, and reports whether this is one.
func (p *prepared) confirm(row []sql.NullString) bool {
	if len(p.pending) == 0 || len(row) != 2 || row[0].String != preparedTag {
		return false
	}
	for text, name := range p.pending {
		if name == row[1].String {
			p.names[text] = name
		}
	}
	return true
}

func (p *prepared) endTrip() { clear(p.pending) }
