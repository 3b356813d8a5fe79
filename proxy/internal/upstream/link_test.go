package upstream

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/internal/resp"
	"lockstep/test/testenv"
)

// pipes is a Pool whose Redis is played by the test. A dial waits for accept, so batches gather until then.
type pipes struct {
	*Pool
	t     *testing.T
	dials chan net.Conn
}

// overPipes runs a test on a clock that moves only while everything waits.
func overPipes(t *testing.T, test func(*testing.T, *pipes)) {
	synctest.Test(t, func(t *testing.T) {
		p := &pipes{t: t, dials: make(chan net.Conn)}
		p.Pool = NewPool(Options{
			Timeout: time.Second, CommandTimeout: time.Minute, ReplyLimit: 2 * Heavy, Connected: func(context.Context, string) {},
			Dial: func(ctx context.Context, _ string) (net.Conn, error) {
				select {
				case conn := <-p.dials:
					return conn, nil
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			},
		})
		p.width = 1
		defer p.Close()
		test(t, p)
	})
}

// peer is Redis's end of a connection.
type peer struct {
	net.Conn
	t *testing.T
}

func (p *pipes) accept() peer {
	ours, theirs := net.Pipe()
	p.t.Cleanup(func() { _ = theirs.Close() })
	p.dials <- ours
	return peer{theirs, p.t}
}

func encode(lines ...string) (requests string) {
	for _, line := range lines {
		requests += testenv.Encode(strings.Fields(line)...)
	}
	return requests
}

// expect reads one write of the proxy's.
func (p peer) expect(lines ...string) {
	p.t.Helper()
	buffer := make([]byte, 64<<10)
	n, err := p.Read(buffer)
	require.NoError(p.t, err)
	require.Equal(p.t, encode(lines...), string(buffer[:n]))
}

func (p peer) send(frames string) {
	p.t.Helper()
	_, err := io.WriteString(p, frames)
	require.NoError(p.t, err)
}

func (p peer) closed() bool {
	synctest.Wait()
	return errors.Is(p.SetDeadline(time.Time{}), io.ErrClosedPipe)
}

func batchOf(lines ...string) *Batch {
	return &Batch{Requests: []byte(encode(lines...)), Count: len(lines)}
}

func gets(keys ...string) *Batch {
	_, bulks, _ := strings.Cut(testenv.Encode(keys...), "\n")
	return &Batch{Requests: []byte(bulks), Count: len(keys), Gets: true}
}

func (p *pipes) start(link *Link, b *Batch) *Batch {
	require.NoError(p.t, link.Start(b))
	return b
}

func repliesTo(t *testing.T, b *Batch) string {
	t.Helper()
	require.NoError(t, b.Wait())
	return string(b.Replies)
}

func TestWaitingGETsShareOneMGET(t *testing.T) {
	for name, c := range map[string]struct{ reply, first, second string }{
		"values":   {"*3\r\n$1\r\nA\r\n$-1\r\n$1\r\nC\r\n", "$1\r\nA\r\n$-1\r\n", "$1\r\nC\r\n"},
		"an error": {"-BUSY x\r\n", "-BUSY x\r\n-BUSY x\r\n", "-BUSY x\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			overPipes(t, func(t *testing.T, p *pipes) {
				link := p.Acquire(Profile{})
				first, other, second := p.start(link, gets("a", "b")), p.start(link, batchOf("PING", "INCR n")), p.start(link, gets("c"))
				redis := p.accept()
				redis.expect("MGET a b c", "PING", "INCR n")
				redis.send(c.reply + "+PONG\r\n:1\r\n")
				assert.Equal(t, c.first, repliesTo(t, first))
				assert.Equal(t, c.second, repliesTo(t, second))
				assert.Equal(t, "+PONG\r\n:1\r\n", repliesTo(t, other))
			})
		})
	}
}

func TestAnMGETIsBounded(t *testing.T) {
	overPipes(t, func(t *testing.T, p *pipes) {
		link, keys := p.Acquire(Profile{}), strings.Repeat(" k", maxMerged)
		full, next := p.start(link, gets(strings.Fields(keys)...)), p.start(link, gets("a"))
		redis, nulls := p.accept(), strings.Repeat("_\r\n", maxMerged)
		redis.expect("MGET"+keys, "MGET a")
		redis.send("*" + strconv.Itoa(maxMerged) + "\r\n" + nulls + "*1\r\n$1\r\nA\r\n")
		assert.Equal(t, nulls, repliesTo(t, full))
		assert.Equal(t, "$1\r\nA\r\n", repliesTo(t, next))
	})
}

func TestALinkDropsPushesBetweenReplies(t *testing.T) {
	overPipes(t, func(t *testing.T, p *pipes) {
		link := p.Acquire(Profile{})
		first, second := p.start(link, batchOf("PING")), p.start(link, batchOf("INCR n", "INCR n"))
		redis := p.accept()
		redis.expect("PING", "INCR n", "INCR n")
		redis.send(">1\r\n+before\r\n+PONG\r\n>1\r\n+between\r\n:1\r\n>1\r\n+within\r\n:2\r\n")
		assert.Equal(t, "+PONG\r\n", repliesTo(t, first))
		assert.Equal(t, ":1\r\n:2\r\n", repliesTo(t, second))
	})
}

func TestALostConnectionIsReplacedAndNothingIsResent(t *testing.T) {
	overPipes(t, func(t *testing.T, p *pipes) {
		link := p.Acquire(Profile{})
		b := p.start(link, batchOf("INCR a", "INCR b"))
		redis := p.accept()
		redis.expect("INCR a", "INCR b")
		redis.send(":1\r\n")
		require.NoError(t, redis.Close())
		assert.ErrorIs(t, b.Wait(), ErrClosed)
		assert.True(t, b.Sent)
		assert.Equal(t, ":1\r\n", string(b.Replies))

		p.start(link, batchOf("PING"))
		p.accept().expect("PING")
	})
}

func TestARefusedConnectionHasRunNothing(t *testing.T) {
	overPipes(t, func(t *testing.T, p *pipes) {
		login := Login{Given: true, Named: true, User: "ann", Password: "secret"}
		b := p.start(p.Acquire(Profile{Login: login, RESP3: true, DB: 99}), batchOf("INCR a"))
		redis := p.accept()
		redis.expect("AUTH ann secret")
		redis.send("+OK\r\n")
		redis.expect("HELLO 3")
		redis.send("%0\r\n")
		redis.expect("SELECT 99")
		redis.send("-ERR DB index is out of range\r\n")
		assert.Equal(t, Refusal("ERR DB index is out of range"), b.Wait())
		assert.False(t, b.Sent)

		b = p.start(p.Acquire(Profile{}), batchOf("INCR a"))
		redis = p.accept()
		redis.expect("INCR a")
		redis.send("-ERR max number of clients reached\r\n")
		assert.Equal(t, Refusal("ERR max number of clients reached"), b.Wait())
		assert.False(t, b.Sent)
	})
}

func TestARedisThatIsDownIsNotDialledForEachCommand(t *testing.T) {
	overPipes(t, func(t *testing.T, p *pipes) {
		link := p.Acquire(Profile{})
		require.ErrorIs(t, link.Do(batchOf("PING")), context.DeadlineExceeded)
		assert.ErrorIs(t, link.Start(batchOf("PING")), context.DeadlineExceeded)
		time.Sleep(redialPause)
		p.start(link, batchOf("PING"))
		p.accept().expect("PING")
	})
}

func TestSilenceEndsABatchWithAFallbackFirst(t *testing.T) {
	overPipes(t, func(t *testing.T, p *pipes) {
		link, hasFallback := p.Acquire(Profile{}), batchOf("GET a")
		hasFallback.HasFallback = true
		p.start(link, hasFallback)
		noFallback := p.start(link, batchOf("GET b"))
		redis := p.accept()
		redis.expect("GET a", "GET b")
		assert.ErrorIs(t, hasFallback.Wait(), ErrAbandoned)
		redis.send("+A\r\n+B\r\n")
		assert.Equal(t, "+B\r\n", repliesTo(t, noFallback), "the late reply goes to no other client")

		p.start(link, noFallback)
		redis.expect("GET b")
		assert.ErrorIs(t, noFallback.Wait(), errSilent)
	})
}

func TestLaterCommandsDoNotWaitBehindAHugeReply(t *testing.T) {
	overPipes(t, func(t *testing.T, p *pipes) {
		link := p.Acquire(Profile{})
		huge, behind := p.start(link, batchOf("GET huge")), p.start(link, batchOf("PING"))
		first := p.accept()
		first.expect("GET huge", "PING")
		first.send("$" + strconv.Itoa(3*Heavy) + "\r\n" + strings.Repeat("v", 3*Heavy))
		synctest.Wait()
		p.start(link, batchOf("ECHO later"))
		p.accept().expect("ECHO later")
		first.send("\r\n+PONG\r\n")
		assert.ErrorIs(t, huge.Wait(), resp.ErrTooLarge)
		assert.Equal(t, "+PONG\r\n", repliesTo(t, behind))
		assert.True(t, first.closed())
	})
}

func TestALinkIsSharedWithinAProfileAndLingers(t *testing.T) {
	overPipes(t, func(t *testing.T, p *pipes) {
		link := p.Acquire(Profile{})
		assert.NotSame(t, link, p.Acquire(Profile{Login: Login{Given: true}}))
		b := p.start(link, batchOf("PING"))
		redis := p.accept()
		redis.expect("PING")
		redis.send("+PONG\r\n")
		require.NoError(t, b.Wait())
		link.Release()
		require.Same(t, link, p.Acquire(Profile{}))
		time.Sleep(2 * linger)
		assert.False(t, redis.closed())
		link.Release()
		time.Sleep(linger)
		assert.True(t, redis.closed())
	})
}

// secondGETOut has an MGET out, on a connection whose first round trip took the given time.
func (p *pipes) secondGETOut(trip time.Duration) (*Link, peer) {
	link := p.Acquire(Profile{})
	first := p.start(link, gets("a"))
	redis := p.accept()
	redis.expect("MGET a")
	time.Sleep(trip)
	redis.send("*1\r\n$1\r\nA\r\n")
	repliesTo(p.t, first)
	p.start(link, gets("b"))
	redis.expect("MGET b")
	return link, redis
}

func TestGETsWaitForTheLastReplyOnlyOfARedisThatIsNear(t *testing.T) {
	overPipes(t, func(_ *testing.T, p *pipes) {
		link, redis := p.secondGETOut(nearTrip / 2)
		for _, key := range []string{"c", "d"} {
			p.start(link, gets(key))
			synctest.Wait()
		}
		redis.send("*1\r\n$1\r\nB\r\n")
		redis.expect("MGET c d")
		p.start(link, gets("e"))
		p.start(link, batchOf("PING"))
		redis.expect("MGET e", "PING")
	})
	overPipes(t, func(_ *testing.T, p *pipes) {
		link, redis := p.secondGETOut(2 * nearTrip)
		p.start(link, gets("c"))
		redis.expect("MGET c")
	})
}

// doThen returns what then will be given, once DoThen has returned without waiting for Redis.
func doThen(link *Link, b *Batch) <-chan error {
	outcome := make(chan error, 2)
	link.DoThen(b, func(err error) { outcome <- err })
	return outcome
}

func TestThenIsCalledOnceHoweverABatchEnds(t *testing.T) {
	for name, c := range map[string]struct {
		redis   func(peer)
		err     error
		replies string
	}{
		"a reply":      {func(redis peer) { redis.send("*1\r\n$1\r\nA\r\n") }, nil, "$1\r\nA\r\n"},
		"a hang-up":    {func(redis peer) { _ = redis.Close() }, ErrClosed, ""},
		"a late reply": {func(redis peer) { time.Sleep(2 * time.Second); redis.send("*1\r\n$1\r\nA\r\n") }, ErrAbandoned, "$1\r\nA\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			overPipes(t, func(t *testing.T, p *pipes) {
				b := gets("a")
				b.HasFallback = true
				outcome := doThen(p.Acquire(Profile{}), b)
				redis := p.accept()
				redis.expect("MGET a")
				c.redis(redis)
				require.ErrorIs(t, <-outcome, c.err)
				synctest.Wait()
				assert.Equal(t, c.replies, string(b.Replies))
				assert.Empty(t, outcome)
			})
		})
	}
}

func TestABatchThatHadAThenCanBeWaitedFor(t *testing.T) {
	overPipes(t, func(t *testing.T, p *pipes) {
		link, b := p.Acquire(Profile{}), gets("a")
		outcome := doThen(link, b)
		redis := p.accept()
		redis.expect("MGET a")
		redis.send("*1\r\n$1\r\nA\r\n")
		require.NoError(t, <-outcome)
		p.start(link, b)
		redis.expect("MGET a")
		redis.send("*1\r\n$1\r\nB\r\n")
		assert.Equal(t, "$1\r\nB\r\n", repliesTo(t, b))
	})
}
