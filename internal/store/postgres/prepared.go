package postgres

import (
	"cmp"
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
	// planLife is how long a plan is used. The server would keep one that scans a small table, however that grows, until its next ANALYZE.
	planLife    = time.Second
	preparedTag = "prepared"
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
	since   time.Time         // when the set was empty
	planned time.Time         // when its plans were discarded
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
// The summary tells an operator, in the server's log and views, what an EXECUTE does.
func (p *prepared) sql(summary string, s statement) string {
	if p.prefix == "" {
		return s(arrayLiteral) + ";"
	}
	var arguments []string
	text := s(func(values []sql.NullString, elementType string) string {
		arguments = append(arguments, arrayText(values))
		// The subselect hides the elements from the planner, which would otherwise plan anew for each few.
		return "(SELECT $" + strconv.Itoa(len(arguments)) + "::text::" + elementType + "[])::" + elementType + "[]"
	})
	call := ";"
	if len(arguments) > 0 {
		call = "(" + strings.Join(arguments, ",") + ");"
	}
	if name := cmp.Or(p.names[text], p.pending[text]); name != "" {
		return p.discardOldPlans() + "/* " + strings.ReplaceAll(summary, "*", "") + " */ EXECUTE " + name + call
	}
	clearing, ok := p.makeRoom()
	if !ok {
		return s(arrayLiteral) + ";"
	}
	p.count++
	name := p.prefix + strconv.Itoa(p.count)
	p.pending[text] = name
	// The row confirms the statement, which outlives a rollback, though an earlier error would skip it.
	return clearing + "PREPARE " + name + " AS " + text + "; SELECT '" + preparedTag + "', '" + name + "'; EXECUTE " + name + call
}

func (p *prepared) discardOldPlans() string {
	if time.Since(p.planned) < planLife {
		return ""
	}
	p.planned = time.Now()
	return "DISCARD PLANS;"
}

func (p *prepared) makeRoom() (statement string, ok bool) {
	if p.count == 0 || p.count%maxPrepared != 0 {
		return "", true
	}
	if time.Since(p.since) < preparedLife || len(p.pending) > 0 {
		return "", false
	}
	clear(p.names)
	p.since = time.Now()
	return "DEALLOCATE ALL;", true
}

// confirm takes the row that follows a PREPARE, and reports whether this is one.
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

// endTrip follows each round trip, and any text that is not sent after all.
func (p *prepared) endTrip() { clear(p.pending) }
