package clienttest

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"lockstep/internal/resp"
	"lockstep/proxy/internal/client"
	"lockstep/proxy/internal/command"
)

// Client is a client.Client whose replies stay in memory.
type Client struct {
	*client.Client
	conn *conn
}

// Connect returns a Client of the default user.
func (p *Proxy) Connect() *Client {
	conn := &conn{}
	c := &Client{client.New(p.Env, conn), conn}
	p.t.Cleanup(c.Close)
	return c
}

// ConnectAs returns a Client of a new user with these ACL rules.
func (p *Proxy) ConnectAs(user, rules string) *Client {
	p.t.Helper()
	require.Equal(p.t, "OK", p.Direct("ACL SETUSER "+user+" on >secret "+rules))
	p.Learn(p.t.Context())
	c := p.Connect()
	profile := c.Redis.Profile
	profile.Login.Given, profile.Login.Named, profile.Login.User, profile.Login.Password = true, true, user, "secret"
	c.Become(profile)
	c.Login.User = p.Users.User(user)
	return c
}

// Admitted stands for a client's first mapped command, which takes the general path and so checks the login.
func (p *Proxy) Admitted(c *Client) *Client {
	p.t.Helper()
	require.NoError(p.t, c.Admit("get", [][]byte{[]byte("get"), []byte("stock:1")}, []int{1}, &c.Backend.Mappings()[0]))
	return c
}

// Select moves the client to a database.
func (c *Client) Select(db int) {
	profile := c.Redis.Profile
	profile.DB = db
	c.Become(profile)
}

// Request returns a command as its handler gets it.
func (c *Client) Request(line string) command.Request {
	r := command.NewRequest(command.New(Words(line)))
	r.Describe(c.Commands.Known(r.Args))
	return r
}

// Replies finishes the commands so far, and returns what the client got since the last call, as Show does.
func (c *Client) Replies() string {
	c.Pipeline.Settle()
	c.Out.Flush()
	return Show(c.conn.take())
}

// Words splits a command at its spaces, but not between backticks.
func Words(line string) (words []string) {
	for i, part := range strings.Split(line, "`") {
		if i%2 == 1 {
			words = append(words, part)
		} else {
			words = append(words, strings.Fields(part)...)
		}
	}
	return words
}

// Show puts frames on one line, such as "OK, [1, nil], -ERR syntax error".
func Show(frames string) string {
	var shown []string
	for rest := []byte(frames); len(rest) > 0; {
		var frame []byte
		switch frame, rest = resp.Cut(rest); {
		case resp.IsNull(frame):
			shown = append(shown, "nil")
		case resp.IsError(frame):
			shown = append(shown, "-"+string(resp.Text(frame)))
		case strings.ContainsRune("*%~>", rune(frame[0])):
			_, elements, _ := strings.Cut(string(frame), "\n")
			shown = append(shown, "["+Show(elements)+"]")
		default:
			shown = append(shown, string(resp.Text(frame)))
		}
	}
	return strings.Join(shown, ", ")
}

// conn is a client.Conn whose client never leaves by itself.
type conn struct {
	mu      sync.Mutex
	written strings.Builder
	closed  atomic.Bool
}

func (c *conn) Write(p []byte) (int, error) {
	if c.Closed() {
		return 0, net.ErrClosed
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.written.Write(p)
}

func (c *conn) take() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.written.Reset()
	return c.written.String()
}

func (c *conn) Close() error {
	c.closed.Store(true)
	return nil
}

func (c *conn) Closed() bool                     { return c.closed.Load() }
func (c *conn) More() bool                       { return false }
func (c *conn) Watch() (<-chan struct{}, func()) { return make(chan struct{}), func() {} }
func (c *conn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
