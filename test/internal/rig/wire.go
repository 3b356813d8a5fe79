package rig

// What a proxy sends at each step of the fence, for a relay to look for.
const (
	LockSQL   = "SET CONSTRAINTS ALL IMMEDIATE" // in the message that takes the locks
	UpdateSQL = "UPDATE public."
	CommitSQL = "\x00\x0bCOMMIT\x00" // with its length, so as a message of its own
	ProbeSQL  = "SAVEPOINT probe"
	LeaseCall = "$5\r\n30000\r\n"
	FillCall  = "$6\r\nstring\r\n"
)

// Wire has those texts that differ between the databases.
type Wire struct{ Lock, Set, Commit, Probe string }

// Wire is for tests that run on more than PostgreSQL.
func (d Database) Wire() Wire {
	if d.IsMySQL() {
		return Wire{Lock: "GET_LOCK(", Set: ") SET `", Commit: "COMMIT;SET @lockstep_released", Probe: "IS_FREE_LOCK("}
	}
	return Wire{Lock: LockSQL, Set: UpdateSQL, Commit: CommitSQL, Probe: ProbeSQL}
}
