package postgres

import (
	"context"
	"fmt"
	"time"

	"lockstep/internal/store"
)

// quickStatement is how long a statement may hold up a batch.
const quickStatement = 60 * time.Millisecond

// beginSQL names the isolation, as under a stricter one the snapshot would precede the probe.
const beginSQL = "BEGIN ISOLATION LEVEL READ COMMITTED"

// timeouts gives milliseconds. The server gives up a statement just before the socket does, so that
// none outlives its connection. Only the idle timeout frees a frozen proxy's locks.
func timeouts(ctx context.Context, mayBlock bool) (statement, idle int64) {
	deadline, _ := ctx.Deadline()
	left := max(time.Until(deadline), 0)
	statement = max((left - left/20).Milliseconds(), 1)
	if !mayBlock {
		statement = min(statement, quickStatement.Milliseconds())
	}
	return statement, left.Milliseconds() + 200
}

// open starts a transaction that ends in the same round trip.
func open(ctx context.Context, mode string) string {
	statement, _ := timeouts(ctx, true)
	return fmt.Sprintf("%s%s; SET LOCAL statement_timeout = %d; SET LOCAL lock_timeout = %d;\n", beginSQL, mode, statement, store.LockWait.Milliseconds())
}

// formats are the settings on which ::text depends, and arrayText.
var formats = [][2]string{
	{"TimeZone", "UTC"}, {"DateStyle", "ISO, MDY"}, {"IntervalStyle", "postgres"},
	{"extra_float_digits", "1"}, {"bytea_output", "hex"}, {"array_nulls", "on"},
}

// The formats as statements, and as the columns of one. Most are as wanted already, and looking costs less than setting.
var formatStatements, formatColumns = func() (statements, columns string) {
	for _, f := range formats {
		statements += fmt.Sprintf("SET LOCAL %s = '%s';", f[0], f[1])
		columns += fmt.Sprintf(", CASE WHEN current_setting('%[1]s') <> '%[2]s' THEN set_config('%[1]s', '%[2]s', true) END", f[0], f[1])
	}
	return statements, columns
}()

// begin opens a transaction that may span round trips.
func begin(ctx context.Context) string {
	_, idle := timeouts(ctx, true)
	return fmt.Sprintf("%sSET LOCAL idle_in_transaction_session_timeout = %d;%s", open(ctx, ""), idle, formatStatements)
}

// A commit must survive a crash once it is acknowledged or cached. Stricter settings stay.
// Behind a pooler, each transaction may have another process.
var writeSettings = "SELECT '" + processTag + "', " + processColumns + `, concat(
	set_config('statement_timeout', ms[1], true), set_config('idle_in_transaction_session_timeout', ms[2], true), set_config('lock_timeout', ms[3], true),
	CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END` + formatColumns + ")"

// beginWrites is begin for a batch, with its settings in one statement that can be prepared.
func beginWrites(ctx context.Context, p *prepared, mayBlock bool) string {
	statement, idle := timeouts(ctx, mayBlock)
	return beginSQL + "; SET CONSTRAINTS ALL IMMEDIATE;" + p.sql("settings", func(array arrayFunc) string {
		return writeSettings + " FROM (SELECT " + array(numbers(statement, idle, store.LockWait.Milliseconds()), "text") + ") timeouts(ms)"
	})
}
