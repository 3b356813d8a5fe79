/*
 * Spin model of a read on MySQL or MariaDB without a binary log, for one row. There a commit shows before
 * it is on disk. A crash may come at any step and leaves what is on disk, so no reader may answer with more.
 *
 * A writer holds the row's lock or its table's; named.pml shows that writers exclude each other. It sends
 * its commit lock, COMMIT and the release in one message. It may freeze before that, or after a COMMIT that failed.
 * A reader whose wait runs out answers only if the writers that it found have since freed the row.
 *
 * "make model" checks this, and that it fails once any one of these is defined:
 *
 *   NO_COMMIT_LOCK       a writer commits without its commit lock
 *   WRITERS_BEFORE_READ  a reader looks for writers before it reads, as the probe does
 *   NO_TABLE_WRITER      a reader looks only for the holder of the row's lock
 *   NO_WAIT              a reader does not wait for the writers that it finds
 *   ANSWER_LATE          a reader answers when its wait runs out
 */
#define FREE 0
#define WRITERS 2

byte shown, on_disk; /* the row's version */

/* Each lock has its holder's process id plus one. A writer's commit lock is at that index. */
byte row_lock, table_lock, commit_lock[WRITERS + 1];
#define me (_pid + 1)

inline free_lock(name) {
	atomic {
		if
		:: name == me -> name = FREE
		:: else -> skip
		fi
	}
}

active [WRITERS] proctype writer() {
	byte writes;
	for (writes : 1 .. 2) {
end_locked_out:
		atomic {
			row_lock == FREE && table_lock == FREE;
			if
			:: row_lock = me
			:: table_lock = me
			fi
		}
		if
		:: skip -> end_frozen: false
		:: skip /* roll back */
		:: skip ->
#ifndef NO_COMMIT_LOCK
			atomic { commit_lock[me] == FREE -> commit_lock[me] = me }
#endif
			if
			:: skip -> end_failed: false
			:: shown++; on_disk = shown
			fi
		fi;
		if /* The server frees the locks in any order. */
		:: skip -> free_lock(commit_lock[me]); free_lock(row_lock); free_lock(table_lock)
		:: skip -> free_lock(row_lock); free_lock(table_lock); free_lock(commit_lock[me])
		fi
	}
}

inline find_writers() {
#ifdef NO_TABLE_WRITER
	of_row = row_lock
#else
	if
	:: of_row = row_lock; of_table = table_lock
	:: of_table = table_lock; of_row = row_lock
	fi
#endif
}

inline await_commit(holder) {
	if
	:: holder == FREE -> skip
	:: else ->
		if
		:: atomic { commit_lock[holder] == FREE -> commit_lock[holder] = me }
			commit_lock[holder] = FREE
		:: goto late
		fi
	fi
}

#define found(lock) (lock != FREE && (lock == of_row || lock == of_table))

active proctype reader() {
	byte seen, of_row, of_table;
#ifdef WRITERS_BEFORE_READ
	find_writers();
	seen = shown;
#else
	seen = shown;
	find_writers();
#endif
#ifndef NO_WAIT
	await_commit(of_row);
	await_commit(of_table);
#endif
	goto answer;
late:
#ifndef ANSWER_LATE
end_row_blocked:
	!found(row_lock);
end_table_blocked:
	!found(table_lock);
#endif
answer:
	assert(seen <= on_disk)
}
