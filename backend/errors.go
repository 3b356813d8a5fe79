package backend

import (
	"errors"
	"fmt"
)

// Word is the first word of an error reply. Only Uncertain leaves open whether a write happened.
type Word string

// The error words.
const (
	Rejected    Word = "REJECTED"    // the database said no
	Unavailable Word = "UNAVAILABLE" // down, timed out, or overloaded
	Unsupported Word = "UNSUPPORTED" // cannot be served correctly on a mapped key
	Uncertain   Word = "UNCERTAIN"   // the write may or may not have happened
)

// UncertainWrite is the message with which each such write is logged.
const UncertainWrite = "uncertain write"

// Error is a failure in the form that a client sees.
type Error struct {
	Word    Word
	Message string
}

func (e *Error) Error() string { return string(e.Word) + " " + e.Message }

// Because returns an Error with this word.
func (w Word) Because(message string) *Error { return &Error{Word: w, Message: message} }

// Outcomes that ask for a job to be run again. Nothing was written.
var (
	// ErrNotRun marks a job that its batch did not get to, or lost through no fault of the job.
	ErrNotRun = errors.New("not run")
	// ErrBlocked marks a job that is waiting for a lock or is slow, and should be run apart.
	ErrBlocked = errors.New("blocked")
)

func unavailable(doing string, err error) *Error {
	return Unavailable.Because(fmt.Sprintf("%s: %v", doing, err))
}
