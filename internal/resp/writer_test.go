package resp

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWriterSpeaksBothProtocols(t *testing.T) {
	const shared = "+a  b\r\n-ERR a  b\r\n:-7\r\n$2\r\n\r\n\r\n*12\r\n#t\r\n"
	for resp3, want := range map[bool]string{false: "*10\r\n$-1\r\n*-1\r\n", true: "%5\r\n_\r\n_\r\n"} {
		w := Writer{RESP3: resp3}
		w.Status("a\r\nb")
		w.Error("ERR a\r\nb")
		w.Int(-7)
		w.Bulk("\r\n")
		w.Array(12)
		w.Raw([]byte("#t\r\n"))
		w.Map(5)
		w.Null()
		w.NullArray()
		assert.Equal(t, shared+want, string(w.Buf))
	}
}

func TestCommandIsAnArrayOfBulkStrings(t *testing.T) {
	const want = "*2\r\n$3\r\nGET\r\n$0\r\n\r\n"
	assert.Equal(t, want, string(Command("GET", "")))
	assert.Equal(t, want, string(Command([]byte("GET"), nil)))
}
