package hits

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/internal/resp"
)

// checkCut holds cutGet to taking only the one way in which a client library encodes a GET.
func checkCut(t *testing.T, input []byte) {
	argument, key, rest := cutGet(input)
	if argument == nil {
		require.Nil(t, key)
		require.Nil(t, rest)
		return
	}
	name := string(input[len(getHeader):][:3])
	require.Equal(t, "GET", strings.ToUpper(name))
	require.Equal(t, string(input), string(resp.Command(name, string(key)))+string(rest))
	require.Equal(t, string(resp.Command(string(key)))[len("*1\r\n"):], string(argument))
}

func TestOnlyAWholeGETIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{1, 9, 10, 99, 100, 999} {
		key := strings.Repeat("\r\n$", size)[:size]
		whole := resp.Command("gEt", key)
		_, got, rest := cutGet(append(whole, "*2"...))
		require.Equal(t, key, string(got))
		require.Equal(t, "*2", string(rest))
		for end := range whole {
			argument, _, _ := cutGet(whole[:end:end])
			require.Nil(t, argument)
		}
		for range 500 {
			changed := []byte(string(whole) + "\r\n")
			changed[random.IntN(min(len(changed), 24))] = "0123*$-+\r\nGgx\x07"[random.IntN(14)]
			checkCut(t, changed)
		}
	}
	for _, other := range []string{"*2\r\n$3\r\nGET\r\n$01\r\nk\r\n", "*2\r\n$3\r\nGET\r\n$0\r\n\r\n\r\n", "*2\r\n$3\r\nDEL\r\n$1\r\nk\r\n", "GET a-long-enough-key-name\r\n"} {
		argument, _, _ := cutGet([]byte(other))
		require.Nil(t, argument, other)
	}
}

// checkAlike holds beginsAlike to what cutGet and the key's pattern say of the input.
func checkAlike(t *testing.T, input []byte) {
	_, key, _ := cutGet(input)
	want := regexp.MustCompile(`^k1:[1-9]\d\d$`).Match(key) && string(input[len(getHeader):][:3]) == "GET"
	require.Equal(t, want, beginsAlike(input, resp.Command("GET", "k1:123"), 3), "%q", input)
}

func TestAGETIsAlikeIfOnlyItsIDDiffers(t *testing.T) {
	whole := resp.Command("GET", "k1:900")
	require.True(t, beginsAlike(whole, resp.Command("GET", "k1:123"), 3))
	require.False(t, beginsAlike(whole, whole, 0), "a key with no plain id")
	for at := range whole {
		checkAlike(t, whole[:at:at])
		for _, c := range []byte("019/:*$-\r\nGgk") {
			changed := slices.Concat(whole, whole)
			changed[at] = c
			checkAlike(t, changed)
		}
	}
}

func FuzzBeginsAlike(f *testing.F) {
	f.Add(resp.Command("GET", "k1:900"))
	f.Fuzz(checkAlike)
}

func FuzzCutGet(f *testing.F) {
	f.Add(resp.Command("GET", "stock:1"))
	f.Fuzz(checkCut)
}
