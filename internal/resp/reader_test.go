package resp

import (
	"bytes"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readerOf(stream string) *Reader {
	return NewReader(iotest.HalfReader(strings.NewReader(stream)), 16)
}

func TestReaderKeepsOrSkipsWholeFrames(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 0))
	frames := make([]string, 2000)
	for i := range frames {
		frames[i] = randomSample(r, 3).frame
	}
	in := readerOf(strings.Join(frames, ""))
	for _, frame := range frames {
		kind, err := in.Peek()
		require.NoError(t, err)
		require.Equal(t, frame[0], kind)

		want := "kept" + frame
		limit := []int{len(want), len(want) - 1, r.IntN(2 * len(want))}[r.IntN(3)]
		got, err := in.Append([]byte("kept"), limit)
		if limit < len(want) {
			require.ErrorIs(t, err, ErrTooLarge)
			want = "kept"
		} else {
			require.NoError(t, err)
		}
		require.Equal(t, want, string(got))
	}
	_, err := in.Peek()
	assert.ErrorIs(t, err, io.EOF)
}

func TestATruncatedFrameIsAnError(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 0))
	for range 1000 {
		frame := randomSample(r, 2).frame
		got, err := readerOf(frame[:r.IntN(len(frame))]).Append([]byte("kept"), r.IntN(2*len(frame)))
		require.Error(t, err)
		require.NotErrorIs(t, err, ErrTooLarge)
		require.Equal(t, "kept", string(got))
	}
}

func TestAMalformedFrameIsAnError(t *testing.T) {
	for _, stream := range []string{
		"\r\n", "+OK\n", "?1\r\n", "$\r\n", "$-\r\n", "$x\r\n", "$-2\r\n", "%-1\r\n", "*1\r\nOK\r\n",
		"$9223372036854775807\r\n", "$18446744073709551617\r\nx\r\n", "*18446744073709551615\r\n",
		"$-0\r\n\r\n", "*-0\r\n", "$1\r\nxyz+OK\r\n", "$\r\n\r\n+OK\r\n",
	} {
		_, err := readerOf(stream).Append(nil, 100)
		assert.ErrorIs(t, err, errMalformed, "%q", stream)

		buffered := NewReader(strings.NewReader(stream), 64) // Only what is already read can take the short path.
		_, _ = buffered.Peek()
		_, err = buffered.Append(nil, 100)
		assert.ErrorIs(t, err, errMalformed, "%q", stream)
	}
}

func TestEnterStepsIntoAnAggregate(t *testing.T) {
	in := readerOf("%1\r\n+a\r\n:1\r\n")
	n, err := in.Enter()
	require.NoError(t, err)
	assert.Equal(t, 2, n)
	frame, err := in.Append(nil, 100)
	require.NoError(t, err)
	assert.Equal(t, "+a\r\n", string(frame))
}

// Whatever Reader accepts must be safe to hand to the functions that trust their input.
func FuzzReader(f *testing.F) {
	r := rand.New(rand.NewPCG(4, 0))
	for range 20 {
		f.Add([]byte(randomSample(r, 2).frame))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		frame, err := readerOf(string(stream)).Append(nil, 4096)
		if err != nil {
			require.Empty(t, frame)
			return
		}
		cut, _ := Cut(stream)
		require.Equal(t, cut, frame)
		for _, part := range append(Elements(frame), frame) {
			require.True(t, bytes.HasSuffix(part, []byte("\r\n")))
			require.False(t, IsNull(part) && (Text(part) != nil || IsError(part) || Int(part) != 0))
		}
	})
}
