package dropin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPubSubGivesTheFramesOfRedis(t *testing.T) {
	t.Parallel()
	s := startShop(t)
	publisher := s.dial(t)
	for _, protocol := range []string{"2", "3"} {
		t.Run("RESP"+protocol, func(t *testing.T) {
			proxy, redis := s.dial(t, "HELLO "+protocol), s.direct(t, "HELLO "+protocol)
			for _, step := range []struct {
				commands string
				frames   int
			}{
				{"UNSUBSCRIBE|PUNSUBSCRIBE|SUNSUBSCRIBE|SUBSCRIBE", 4},
				{"GET k|SUBSCRIBE a b a|PSUBSCRIBE a*|SSUBSCRIBE s|PING|PING x|GET k|SELECT 0", 10},
				{"PUBLISH a message", 2},
				{"SPUBLISH s x", 1},
				{"UNSUBSCRIBE b c|UNSUBSCRIBE|UNSUBSCRIBE|PING", 5},
				{"PUBLISH ab x", 1},
				{"PUNSUBSCRIBE|SUNSUBSCRIBE|RPUSH l message a b|LPOP l 3|PING", 2},
			} {
				if strings.Contains(step.commands, "PUBLISH") {
					publisher.must(step.commands)
				} else {
					proxy.send(choices(step.commands)...)
					redis.send(choices(step.commands)...)
				}
				for range step.frames {
					require.Equal(t, redis.Read(), proxy.Read(), step.commands)
				}
			}
			proxy.Read()
			proxy.reads(bulks("message a b"), pong) // It only looks like a message.
			proxy.expect("GET stock:1", bulk("100"))
		})
	}
	t.Run("RESP2 allows no mapped command while subscribed", func(t *testing.T) {
		s.dial(t, "SUBSCRIBE c").fails("DECR stock:1", "ERR Can't execute 'decr'")
	})
	t.Run("messages and replies each keep their order", func(t *testing.T) {
		c := s.dial(t, "HELLO 3", "SUBSCRIBE flood")
		var messages, replies, wantMessages, wantReplies []string
		for i := range 200 {
			publisher.send(fmt.Sprint("PUBLISH flood ", i))
			c.send("GET stock:1", fmt.Sprint("ECHO ", i))
			wantMessages = append(wantMessages, ">"+bulks(fmt.Sprint("message flood ", i))[1:])
			wantReplies = append(wantReplies, bulk("100"), bulk(fmt.Sprint(i)))
		}
		for range 600 {
			if frame := c.Read(); frame[0] == '>' {
				messages = append(messages, frame)
			} else {
				replies = append(replies, frame)
			}
		}
		require.Equal(t, wantMessages, messages)
		require.Equal(t, wantReplies, replies)
	})
	t.Run("MONITOR shows other clients' commands", func(t *testing.T) {
		c := s.dial(t, "MONITOR")
		c.send("MONITOR", "ECHO after")
		eventually(t, "the reply", func() bool { return c.Read() == bulk("after") })
		s.dial(t, "SET watched 1")
		eventually(t, "the SET", func() bool { return strings.Contains(c.Read(), `"SET" "watched" "1"`) })
	})
}

func TestBlockingCommandsHoldUpOnlyTheirOwnClient(t *testing.T) {
	t.Parallel()
	s := startShop(t)
	entry := array(array(bulk("x"), array(array(bulk("1-1"), bulks("f v")))))
	for _, tc := range []struct{ blocks, wakes, want string }{
		{"BLPOP q 0", "RPUSH q v", bulks("q v")},
		{"BLMOVE q other LEFT LEFT 0", "RPUSH q v", bulk("v")},
		{"BLMPOP 0 1 q LEFT", "RPUSH q v", array(bulk("q"), bulks("v"))},
		{"BZPOPMIN z 0", "ZADD z 1 v", bulks("z v 1")},
		{"XREAD BLOCK 0 STREAMS x $", "XADD x 1-1 f v", entry},
		{"XREADGROUP GROUP g me BLOCK 0 STREAMS x >", "XADD x 1-1 f v", entry},
		{"BLPOP q 0", "CLIENT UNBLOCK <id>", "*-1\r\n"},
	} {
		t.Run(tc.blocks+" until "+tc.wakes, func(t *testing.T) {
			c, other := s.dial(t), s.dial(t, "DEL x", "XGROUP CREATE x g $ MKSTREAM")
			id := c.id()
			c.send("SET stock:1 5", "ECHO before", tc.blocks, "DECR stock:1")
			c.reads(ok, bulk("before"))
			eventually(t, "the block", func() bool { return other.info("blocked_clients") == 1 })
			other.expect("GET stock:1", bulk("5"))
			other.must(strings.Replace(tc.wakes, "<id>", id, 1))
			c.reads(tc.want, integer(4))
		})
	}
}
