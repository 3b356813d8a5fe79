package plan

import (
	"errors"
	"slices"
	"time"

	"lockstep/backend/internal/job"
	"lockstep/internal/store"
)

const (
	// batchBudget is how long a batch goes on writing before it commits what it has.
	batchBudget = 100 * time.Millisecond
	// maxRounds stays under the 64 subtransactions past which PostgreSQL slows down for everyone.
	maxRounds = 60
)

// round is the tasks that one trip to the database decides. It changes a row once, so the database
// judges every value, except inside a run of counter steps where the two ends prove the rest valid.
type round struct {
	edits    []*edit
	results  map[*task]error
	changers []*task
	doubtful bool          // its one changer is on a row whose last step was rejected
	echoes   []*task       // they share its verdict if that is a refusal
	runs     bool          // some row has several steps merged
	inTurn   bool          // its tasks are apart, so each has a statement of its own in the trip
	expected time.Duration // for those statements
	combined bool          // its one task had several commands in the statement that failed
}

// Run runs the pending tasks round by round. When a round fails, smaller ones find the task at
// fault. An error means that the transaction cannot commit.
func (b *Batch) Run(execute func(Statement) error) error {
	b.execute = execute
	now := b.options.Now
	// A batch that ran into its deadline would lose all its work, and scripts cannot always run again.
	b.until = now().Add(min(batchBudget, b.options.Deadline.Sub(now())/3))
	width, run := len(b.pending), len(b.pending)
	cautious, progressed := false, false
	for kept := 0; len(b.pending) > 0 && (!progressed || b.pending[0].due || kept < maxRounds && now().Before(b.until)); b.prune() {
		r, err := b.attempt(width, run)
		if err == nil {
			b.accept(r)
			kept, progressed = kept+min(len(r.changers), 1), true
			if run = min(2*run, job.BatchKeys); !cautious {
				width = min(2*width, job.BatchKeys)
			}
			continue
		}
		verdict, known := VerdictOn(err, b.options.MayBlock)
		if own := (applyError{}); errors.As(err, &own) {
			verdict, known = own.error, true
		}
		outdated, wrongGuess := errors.Is(err, store.ErrNotPlain), errors.Is(err, errWrongGuess)
		if !known && !outdated && !wrongGuess {
			b.suspects = r.changers
			return err
		}
		if undoErr := b.execute(Statement{Verb: Undo}); undoErr != nil {
			b.suspects = r.changers
			return errors.Join(err, undoErr)
		}
		b.forget()
		switch {
		case outdated:
			b.dropTraits()
		case b.assumed:
			b.assumed = false
		case wrongGuess: // Those tasks now run apart.
		case r.combined && errors.As(err, new(store.Refusal)): // They may pass in their own order.
			r.changers[0].apart = true
		case len(r.changers) == 1:
			b.reject(r, verdict)
			progressed = true
		case !errors.As(err, new(store.Refusal)): // Each try would cost another timeout.
			width, cautious = 1, true
		case r.runs:
			run = 1
		default:
			width = min(width, len(r.changers)) / 2
		}
	}
	return nil
}

// applyError is a solo task's own failure, after it may have written.
type applyError struct{ error }

// attempt plans and writes a round of at most width changing tasks, with at most run on one row.
func (b *Batch) attempt(width, run int) (*round, error) {
	candidates := b.pending
	if first := b.pending[0]; first.solo || width == 1 {
		candidates = b.pending[:1]
	}
	r := &round{results: make(map[*task]error, len(candidates))}
	if rows := b.unloaded(candidates); len(rows) > 0 {
		if err := b.execute(Statement{Verb: Load, Rows: rows}); err != nil {
			r.changers = candidates
			return r, err
		}
		if slices.ContainsFunc(rows, func(row *store.Row) bool { return row.Blocked }) {
			return r, nil
		}
	}
	if candidates[0].solo {
		return r, b.runSolo(r, candidates[0])
	}
	first := candidates[0]
	if r.inTurn = first.apart; !first.due {
		b.plan(r, width, run)
	}
	if first.solo { // It has just turned out so.
		return &round{}, nil
	}
	if len(r.results) == 0 {
		b.planDoubtful(r)
	} else if _, taken := r.results[first]; !taken {
		first.due = true
	}
	inTurn, began := r.inTurn && len(r.edits) > 1, b.options.Now()
	err := b.write(r.edits, true, inTurn)
	for i := 0; inTurn && i < len(r.edits) && !errors.As(err, new(store.Refusal)); i++ { // A refusal ends the trip early.
		b.options.Pace.note(r.edits[i].row, b.options.Now().Sub(began)/time.Duration(len(r.edits)))
	}
	return r, err
}

func (b *Batch) runSolo(r *round, t *task) error {
	t.runCost = runCost{began: b.options.Now()}
	d := &staging{batch: b, task: t}
	err := d.apply()
	if err == nil {
		d.flush()
	}
	if d.flushed {
		r.changers = []*task{t}
	}
	switch {
	case d.err != nil:
		r.changers, r.combined = []*task{t}, d.combined && !t.apart
		return d.err
	case err != nil && d.flushed:
		return applyError{err}
	}
	r.results[t] = err
	return nil
}

// plan takes each task whose rows no earlier task has changed in this round or is still waiting for.
func (b *Batch) plan(r *round, width, run int) {
	changed := make(map[*row]*edit, min(width, len(b.pending)))
	waiting := map[*row]bool{}
	for _, t := range b.pending {
		_, afterTaken := r.results[t.after]
		free := !t.solo && t.apart == r.inTurn && len(r.changers) < width && (t.after == nil || t.after.ran || afterTaken) &&
			!slices.ContainsFunc(t.rows, func(row *row) bool { return !row.loaded || waiting[row] })
		switch {
		case free && !slices.ContainsFunc(t.rows, func(row *row) bool { return changed[row] != nil }) && b.hasTime(r, t) && b.take(r, t, changed):
		case free && b.extend(r, t, changed[t.rows[0]], run):
		default:
			for _, row := range t.rows {
				waiting[row] = true
			}
		}
	}
}

// take declines a step on a row whose last step was rejected, unless the round is for that.
func (b *Batch) take(r *round, t *task, changed map[*row]*edit) bool {
	d := &staging{batch: b, task: t}
	err := d.apply()
	if d.err != nil {
		t.solo = true
		return false
	}
	if t.apart && t.after != nil && !t.after.ran && (err != nil || len(d.edits) == 0) { // No statement would confirm what it has read.
		return false
	}
	if step, ok := b.rangedStep(t, d.edits); ok && err == nil {
		if err = b.refused[step]; err == nil && !r.doubtful && b.options.Rejected.has(step.row) {
			return false
		}
		d.edits[0].step, d.edits[0].steps = t.Step, 1
	}
	if r.results[t] = err; err != nil || len(d.edits) == 0 {
		return true
	}
	r.changers, r.edits = append(r.changers, t), append(r.edits, d.edits...)
	for _, e := range d.edits {
		changed[e.row] = e
	}
	return true
}

// extend adds a counter step to the run on its row. The steps must have one sign: at stock 0,
// a DECR must fail even if an INCR follows it.
func (b *Batch) extend(r *round, t *task, last *edit, run int) bool {
	if t.Step == 0 || t.sharing || last == nil || last.steps == 0 || last.steps >= run || (last.step < 0) != (t.Step < 0) {
		return false
	}
	d := &staging{batch: b, task: t, edits: []*edit{last.clone()}}
	if err := d.apply(); err != nil || !slices.Equal(d.edits[0].touched, last.touched) {
		return false
	}
	last.values, last.steps = d.edits[0].values, last.steps+1
	r.results[t], r.changers, r.runs = nil, append(r.changers, t), true
	return true
}

// rangedStep describes a task's edits if they are one step of a counter with only range checks.
func (b *Batch) rangedStep(t *task, edits []*edit) (refusedStep, bool) {
	if t.Step == 0 || t.sharing || len(edits) != 1 || edits[0].row.Values == nil {
		return refusedStep{}, false
	}
	e := edits[0]
	column := slices.Index(e.touched, true)
	// NULL passes any check, so it proves nothing about the values next to zero.
	if column < 0 || !e.row.Values[column].Valid || !b.traits[e.row.table].Ranged[e.row.View.Columns[column].Name] {
		return refusedStep{}, false
	}
	return refusedStep{e.row, column, e.values[column].String}, true
}

// write relies on the traits only if the edits' tasks can run again, should those prove outdated.
func (b *Batch) write(edits []*edit, repeatable, inTurn bool) error {
	if len(edits) == 0 {
		return nil
	}
	changes := make([]store.Change, len(edits))
	sideEffects := false
	for i, e := range edits {
		if changes[i] = e.change(); inTurn {
			changes[i].InTurn, changes[i].Was = true, slices.Clone(e.row.Values)
		}
		changes[i].Plain, changes[i].Unordered = repeatable && b.isPlain(e), b.unordered
		changes[i].Blind = changes[i].Plain && b.unordered && b.assumed && e.row.blind && e.guesser == nil
		sideEffects = sideEffects || !changes[i].Plain
	}
	if sideEffects { // A trigger or a cascade may change any row.
		b.forget()
	}
	if err := b.execute(Statement{Verb: Write, Changes: changes}); err != nil {
		return err
	}
	for i, e := range edits {
		// Write has read it again, after all the side effects.
		e.row.loaded = !changes[i].Blind && (!sideEffects || !changes[i].Plain)
	}
	return checkGuesses(edits)
}

func (b *Batch) accept(r *round) {
	for t, err := range r.results {
		t.Err, t.ran = err, true
	}
	for _, t := range r.changers {
		t.wrote = true
	}
	if r.doubtful {
		b.options.Rejected.remove(r.edits[0].row)
	}
	if len(r.changers) > 0 {
		_ = b.execute(Statement{Verb: Keep}) // Its failure is the next statement's.
		b.refused = nil
	}
}

// reject gives its verdict to the only task that a failed round wrote for.
func (b *Batch) reject(r *round, verdict error) {
	t := r.changers[0]
	if errors.Is(verdict, job.ErrBlocked) {
		t.rows[0].stuck = true
		return
	}
	// The round's other tasks changed nothing, so their results stand. Left undecided, one of them
	// could be overtaken by a task that only waits for t.
	for other, err := range r.results {
		other.Err, other.ran = err, true
	}
	for _, refused := range append(r.echoes, t) {
		refused.Err, refused.ran = verdict, true
	}
	if len(r.edits) == 1 && r.edits[0].steps == 1 {
		if b.refused == nil {
			b.refused = map[refusedStep]error{}
		}
		b.options.Rejected.add(r.edits[0].row)
		column := slices.Index(r.edits[0].touched, true)
		b.refused[refusedStep{r.edits[0].row, column, r.edits[0].values[column].String}] = verdict
	}
}
