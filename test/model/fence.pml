/*
 * Spin model of the fence's update and refresh jobs, for one key.
 * Every writer and filler stands for a different proxy. Any of them may stall
 * for any time or die at any step, and Redis may drop the value or the lease.
 * Redis going back in time is not modelled.
 *
 * "make model" checks that the cache is never stale, and that it can be once
 * any one of these is defined:
 *
 *   NO_LOCK             a writer takes no row lock
 *   NO_PROBE            a filler ignores the row lock
 *   NO_LEASE            a filler stores without checking its lease
 *   PROBE_BEFORE_LEASE  a filler probes the lock and then takes its lease
 *   READ_BEFORE_PROBE   a filler reads the row and then probes the lock
 *   DELETE_BEFORE_LOCK  a writer invalidates and then locks
 *   COMMIT_FIRST        a writer commits while its delete is still on its way
 *   KEY_BEFORE_GUARD    a writer deletes the value and then the lease
 *   RESEND_LEASE        a filler asks for a lease twice with one token
 *
 * To see the steps that lead there, in a copy of this directory:
 *
 *   spin -DNO_PROBE -run -m100000 fence.pml
 *   spin -DNO_PROBE -t -p fence.pml
 */
#define EMPTY 0

byte row = 1;       /* the committed value */
byte cache = EMPTY; /* the value in Redis */
byte lease = EMPTY; /* the fill token in Redis; never reused */
bool locked = false; /* the database lock on the key */

inline lock() {
#ifdef NO_LOCK
	skip
#else
	atomic { !locked -> locked = true }
#endif
}

/* Two steps, as they may be while a Cluster slot migrates. */
inline invalidate() {
#ifdef KEY_BEFORE_GUARD
	cache = EMPTY; lease = EMPTY
#else
	lease = EMPTY; cache = EMPTY
#endif
}

active [2] proctype writer() {
#ifdef DELETE_BEFORE_LOCK
	invalidate();
	lock();
#elif defined(COMMIT_FIRST)
	lock(); row++; invalidate();
#else
	lock();
	/* The row may be written meanwhile. That is no step, as it shows only with the commit. */
	if
	:: invalidate()
	:: goto release /* died, or Redis refused: roll back */
	fi;
#endif
	if
	:: row++ /* commit; the database frees the lock only afterwards */
	:: skip  /* died, or the statement failed: roll back */
	fi;
release:
	locked = false
}

inline take_lease() {
	atomic {
		if
		:: lease == EMPTY -> lease = _pid /* unique to this refresh */
		:: else -> skip /* share the lease that is there */
		fi;
		mine = lease
	}
}

inline probe() {
#ifdef NO_PROBE
	free = true
#else
	free = !locked
#endif
}

active [3] proctype filler() {
	byte mine, seen;
	bool free;
#if defined(PROBE_BEFORE_LEASE)
	probe(); take_lease(); seen = row;
#elif defined(READ_BEFORE_PROBE)
	take_lease(); seen = row; probe();
#elif defined(RESEND_LEASE)
	take_lease(); take_lease(); probe(); seen = row;
#else
	take_lease(); probe(); seen = row;
#endif
	atomic {
		if
#ifdef NO_LEASE
		:: free -> cache = seen
#else
		:: free && lease == mine -> cache = seen; lease = EMPTY
#endif
		:: skip /* not allowed to fill, or died */
		fi
	}
}

active proctype evictor() {
end:	do
	:: cache != EMPTY -> cache = EMPTY
	:: lease != EMPTY -> lease = EMPTY
	od
}

active proctype never_stale() {
end:	atomic { cache != EMPTY && cache != row -> assert(false) }
}
