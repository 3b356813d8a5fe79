// Package upstream carries clients' commands to Redis as bytes: over a Link that many clients
// share, or over a Private connection for a client whose state needs one.
package upstream

import (
	"bytes"
	"context"
	"errors"
	"net"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"lockstep/internal/resp"
)

// linger keeps an unused Link open for apps that connect anew for each request.
const linger = 2 * time.Second

// Profile is the state of a Redis connection that clients can share.
type Profile struct {
	Node  string // the address of a Cluster node; otherwise ""
	Login Login
	DB    int
	RESP3 bool
	Bulk  bool // for clients known to get huge replies, so that they delay only each other
	// Writes sets writes apart, since CLIENT PAUSE WRITE stops a whole connection at the first.
	Writes bool
	// Urgent outwaits a script that Redis has not yet declared busy.
	Urgent bool
}

// Login is the arguments of AUTH. The zero value sends none.
type Login struct {
	Given    bool
	Named    bool // false for AUTH with only a password
	User     string
	Password string
}

// Command returns the AUTH command.
func (l Login) Command() []byte {
	if l.Named {
		return resp.Command("AUTH", l.User, l.Password)
	}
	return resp.Command("AUTH", l.Password)
}

// Options configures a Pool.
type Options struct {
	Dial           func(ctx context.Context, node string) (net.Conn, error)
	Connected      func(ctx context.Context, node string) // called before a new shared connection carries anything
	Timeout        time.Duration                          // for connecting, and the silence that ends a Batch with a fallback
	CommandTimeout time.Duration                          // the silence that ends a connection
	ReplyLimit     int                                    // bytes held for one Batch or one reply
}

// Pool holds the shared Links.
type Pool struct {
	options Options
	width   int // Links for each profile

	mu    sync.Mutex
	links map[linkID]*Link
	next  int
}

type linkID struct {
	Profile
	n int
}

// NewPool returns an empty Pool. Fewer connections make larger batches, so it spreads over few.
func NewPool(options Options) *Pool {
	return &Pool{options: options, width: min(max(runtime.GOMAXPROCS(0)/4, 1), 4), links: map[linkID]*Link{}}
}

// Acquire returns a Link for the profile, to be released. It connects on first use.
func (p *Pool) Acquire(profile Profile) *Link {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.next++
	id := linkID{profile, p.next % p.width}
	link := p.links[id]
	if link == nil {
		link = &Link{pool: p, id: id}
		p.links[id] = link
	}
	link.users++
	return link
}

// Release gives up a Link.
func (l *Link) Release() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	switch l.users--; {
	case l.users > 0:
	case !l.connected():
		l.pool.remove(l)
	case l.idle != nil:
		l.idle.Reset(linger)
	default:
		l.idle = time.AfterFunc(linger, func() {
			l.pool.mu.Lock()
			defer l.pool.mu.Unlock()
			if l.users == 0 {
				l.pool.remove(l)
			}
		})
	}
}

func (p *Pool) remove(l *Link) {
	if p.links[l.id] == l {
		delete(p.links, l.id)
	}
	if c := l.current.Load(); c != nil {
		c.fail(net.ErrClosed)
	}
}

// Close ends every Link.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, link := range p.links {
		p.remove(link)
	}
}

// Refusal is Redis's error reply to the AUTH, HELLO or SELECT that sets up a connection.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// DeniesAccess tells a refused login from a server that is busy, loading or full.
func (r Refusal) DeniesAccess() bool {
	word, _, _ := strings.Cut(string(r), " ")
	return word == "WRONGPASS" || word == "NOAUTH" || word == "NOPERM" || strings.HasPrefix(string(r), "ERR AUTH")
}

// connect returns a connection in the profile's state.
func (p *Pool) connect(profile Profile) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*p.options.Timeout)
	defer cancel()
	socket, err := p.options.Dial(ctx, profile.Node)
	if err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	if profile.Urgent {
		deadline = time.Now().Add(p.options.CommandTimeout)
	}
	if err = socket.SetDeadline(deadline); err == nil {
		err = handshake(socket, profile)
	}
	if err == nil {
		err = socket.SetDeadline(time.Time{})
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return socket, nil
}

func handshake(socket net.Conn, profile Profile) error {
	var steps [][]byte
	if profile.Login.Given {
		steps = append(steps, profile.Login.Command())
	}
	if profile.RESP3 {
		steps = append(steps, resp.Command("HELLO", "3"))
	}
	if profile.DB != 0 {
		steps = append(steps, resp.Command("SELECT", strconv.Itoa(profile.DB)))
	}
	reader := resp.NewReader(socket, 512)
	for _, step := range steps {
		if _, err := socket.Write(step); err != nil {
			return err
		}
		reply, err := reader.Append(nil, 1<<20)
		if err != nil {
			return err
		}
		if resp.IsError(reply) {
			return Refusal(resp.Text(reply))
		}
	}
	return nil
}

var (
	// ErrClosed means that Redis closed the connection.
	ErrClosed = errors.New("the connection was closed")
	errSilent = errors.New("no reply came in time")
)

// TurnedAway reports whether a frame is no reply, but Redis's notice that it has no room for the connection.
func TurnedAway(frame []byte) bool {
	return bytes.HasPrefix(frame, []byte("-ERR max number of clients"))
}
