package client

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"lockstep/backend"
	"lockstep/proxy/internal/upstream"
)

func TestAFetchAnswersOnlyTheSameQuestionUnderTheSameTrust(t *testing.T) {
	trust, keys := new(backend.Trust), []byte("$1\r\na\r\n")
	f, same := fetched{Gets: Gets{Keys: keys, Trust: trust}}, &upstream.Batch{Gets: true, Requests: keys}
	assert.True(t, f.answers(same, []Entry{{Trust: trust}}))
	assert.False(t, f.answers(&upstream.Batch{Gets: true, Requests: []byte("$1\r\nb\r\n")}, []Entry{{Trust: trust}}))
	assert.False(t, f.answers(same, []Entry{{Trust: new(backend.Trust)}}))
	assert.False(t, f.answers(same, []Entry{{Trust: trust, Strict: true}}), "it followed no pass")
}

func TestAFailedPassBeforeAFetchCountsForItsStrictReads(t *testing.T) {
	p := Pipeline{fetched: fetched{Gets: Gets{Strict: true}, passErr: errors.New("down")}}
	entries := []Entry{{}, {Strict: true}}
	p.pass(entries)
	assert.NoError(t, entries[0].blind)
	assert.EqualError(t, entries[1].blind, "down")
}
