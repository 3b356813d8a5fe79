//go:build bench && linux

package bench

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"

	"lockstep/test/internal/rig"
)

// setTurns evens out the disk, whose speed changes between turns and moves the two sides by different amounts.
const setTurns = 3

// A setter writes random stocks to random rows, and remembers the last of each.
// Every client has rows of its own, so the last acknowledged is the last written.
type setter struct {
	rowsEach int
	written  []map[int]int // by client, then by id
}

// newSetter shares the ids from 1 to rows among the clients.
func newSetter(rows int) *setter {
	s := &setter{rowsEach: rows / clients}
	for range clients {
		s.written = append(s.written, map[int]int{})
	}
	return s
}

func (s *setter) step(client int, c *conn) error {
	id, stock := 1+client+clients*rand.IntN(s.rowsEach), rand.IntN(1_000_000)
	s.written[client][id] = stock
	return c.expect("+OK", "SET", rig.StockKey(id), strconv.Itoa(stock))
}

func (s *setter) stocks() map[int]int {
	all := map[int]int{}
	for _, written := range s.written {
		maps.Copy(all, written)
	}
	return all
}

func TestSpreadSet(t *testing.T) {
	rows := scaled(100_000)
	r := startScenario(t, products(1, rows), rig.StockMapping)
	lockstep, pgbench := r.spreadSets(rows)
	interleaveTurns(setTurns, lockstep, pgbench)
	reportRatio(fmt.Sprintf("SET over %d rows", rows), lockstep, pgbench, 1.25)
	r.reportBatches("update")
}

func (r *scenario) spreadSets(rows int) (lockstep, pgbench *side) {
	t, conns := r.T, r.dial(clients)
	lockstep = &side{measure: func() float64 {
		writes := newSetter(rows)
		done := drive(t, conns, lasting(roundTime(), writes.step))
		r.requireStocks(writes.stocks())
		return done.rate
	}}
	pgbench = &side{name: "pgbench", measure: func() float64 {
		return r.pgbench(fmt.Sprintf(`
			\set id random(1, %d)
			\set stock random(0, 999999)
			UPDATE products SET stock = :stock WHERE id = :id`, rows)).rate
	}}
	return lockstep, pgbench
}
