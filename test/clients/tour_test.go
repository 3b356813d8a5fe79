//go:build clients

package clients

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A tour is what a library saw of the same calls as every other library, made
// through its own methods. The scripts in testdata print it as JSON.
type tour struct {
	Miss    string  // GET stock:1
	Hit     string  // GET stock:1
	Missing *string // GET stock:99

	// SET stock:1 20
	Counted      int64             // DECRBY stock:1 3
	FieldsAdded  int64             // HSET product:1 name Lámpara
	FieldCounted int64             // HINCRBY product:1 stock 1
	Product      map[string]string // HGETALL product:1

	// SET greeting hello, HSET session user ann
	Visits  int64             // INCR visits
	Session map[string]string // HGETALL session
	Mixed   []string          // MGET stock:1 greeting

	Rejected string // the error from DECR stock:3

	// In one pipeline: SET stock:2 7, whose reply is left out, DECR stock:2,
	// INCR visits, HINCRBY product:2 stock 2, HGET product:2 name, GET stock:2.
	Pipeline []string
}

// checkTour compares what the library saw, and what it left, with what is right.
func (s *shop) checkTour(t *testing.T, seen tour) {
	t.Helper()
	seen.Rejected, _, _ = strings.Cut(seen.Rejected, " ")
	assert.Equal(t, tour{
		Miss:         "10",
		Hit:          "10",
		Counted:      17,
		FieldsAdded:  0,
		FieldCounted: 18,
		Product:      map[string]string{"name": "Lámpara", "stock": "18"},
		Visits:       1,
		Session:      map[string]string{"user": "ann"},
		Mixed:        []string{"18", "hello"},
		Rejected:     "REJECTED",
		Pipeline:     []string{"6", "2", "8", "Desk", "8"},
	}, seen)
	s.checkAfterTour(t)
}

// checkAfterTour looks at the table and at Redis, around the proxy.
func (s *shop) checkAfterTour(t *testing.T) {
	t.Helper()
	assert.Equal(t, []product{{1, "Lámpara", 18}, {2, "Desk", 8}, {3, "Chair", 0}}, s.products(t))
	assert.Equal(t, "hello", s.cache.Get(t.Context(), "greeting").Val())
	assert.Equal(t, "2", s.cache.Get(t.Context(), "visits").Val())
	assert.Equal(t, "ann", s.cache.HGet(t.Context(), "session", "user").Val())
}
