package resp

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sample is a frame together with what the package should find in it.
type sample struct {
	frame    string
	text     []byte
	elements []sample
}

func randomSample(r *rand.Rand, depth int) sample {
	switch r.IntN(3 + min(depth, 2)) {
	case 0:
		return sample{frame: []string{"_\r\n", "$-1\r\n", "*-1\r\n"}[r.IntN(3)]}
	case 1:
		lines := []string{"+", "+OK", "-ERR no", ":-12", "#t", ",1.5", "(123", "+" + strings.Repeat("long", 20)}
		line := lines[r.IntN(len(lines))]
		return sample{frame: line + "\r\n", text: []byte(line[1:])}
	case 2:
		text := make([]byte, r.IntN(40))
		for i := range text {
			text[i] = "\r\n$*-1\x00"[r.IntN(7)]
		}
		return sample{frame: fmt.Sprintf("%c%d\r\n%s\r\n", "$=!"[r.IntN(3)], len(text), text), text: text}
	}
	kind, n := "*~>%|"[r.IntN(5)], r.IntN(4)
	s := sample{frame: fmt.Sprintf("%c%d\r\n", kind, n)}
	switch kind {
	case '%':
		n = 2 * n
	case '|':
		n = 2*n + 1
	}
	for range n {
		element := randomSample(r, depth-1)
		s.frame += element.frame
		s.elements = append(s.elements, element)
	}
	return s
}

func (s sample) check(t *testing.T, frame []byte) {
	require.Equal(t, s.frame, string(frame))
	require.Equal(t, s.text, Text(frame), "%q", frame)
	elements := Elements(frame)
	require.Len(t, elements, len(s.elements), "%q", frame)
	for i, element := range elements {
		s.elements[i].check(t, element)
	}
}

func TestFramesComeApartAsTheyWereBuilt(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for range 1000 {
		first, second := randomSample(r, 3), randomSample(r, 1)
		frame, rest := Cut([]byte(first.frame + second.frame))
		first.check(t, frame)
		_ = append(frame, 'x') // This must not reach the next frame.
		second.check(t, rest)
	}
}

func TestFramesAreClassified(t *testing.T) {
	for frame, want := range map[string]struct {
		isError, isNull bool
		n               int
	}{
		"-ERR\r\n": {isError: true}, "!1\r\nx\r\n": {isError: true},
		"_\r\n": {isNull: true}, "$-1\r\n": {isNull: true}, "*-1\r\n": {isNull: true},
		"$0\r\n\r\n": {}, "*0\r\n": {}, "+-1\r\n": {}, "$1\r\n7\r\n": {},
		":-1\r\n": {n: -1}, ":9223372036854775807\r\n": {n: math.MaxInt64}, ":-9223372036854775808\r\n": {n: math.MinInt64},
	} {
		assert.Equal(t, want.isError, IsError([]byte(frame)), frame)
		assert.Equal(t, want.isNull, IsNull([]byte(frame)), frame)
		assert.Equal(t, want.n, Int([]byte(frame)), frame)
	}
}
