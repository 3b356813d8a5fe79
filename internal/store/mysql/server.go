package mysql

import (
	"context"
	"database/sql"

	"lockstep/internal/store"
)

// server is what a connection leads to.
type server struct {
	maria      bool
	binaryLog  bool // it logs every commit before showing it
	maxMessage int
	// run names the server from one start to its stop. Nothing else tells a restored copy, or a crash that lost commits.
	run      string
	identity string // when the connection opened
}

// stateColumns are the arguments of identify. A TIMESTAMP's text depends on the zone.
const stateColumns = "CONCAT(@@global.read_only), @@global.time_zone"

func (s server) identify(readOnly, zone string) string {
	if readOnly != "0" && readOnly != "OFF" {
		return ""
	}
	return "mysql/" + digest(s.run+"/"+zone)
}

func (d *database) Identity(ctx context.Context) (identity string, err error) {
	err = d.Once(ctx, func(s *session) error {
		err := s.query("SELECT "+stateColumns, func(row []sql.NullString) { identity = s.server.identify(row[0].String, row[1].String) })
		if err == nil && identity != s.server.identity {
			s.latest.Store(&identity)
		}
		return err
	})
	if err == nil && identity == "" {
		err = store.ErrStandby
	}
	return identity, err
}
