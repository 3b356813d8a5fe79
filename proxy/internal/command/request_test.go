package command

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestANewCommandHoldsItsArgumentsOnce(t *testing.T) {
	args := [][]byte{[]byte("SET"), {}, []byte("a\r\n$1\r\n")}
	cmd := New(args)
	require.Equal(t, args, cmd.Args)
	clear(args[0])
	require.Equal(t, "SET", string(cmd.Args[0]), "it is a copy")
	clear(cmd.Raw)
	require.Equal(t, make([]byte, len(args[2])), cmd.Args[2])
}
