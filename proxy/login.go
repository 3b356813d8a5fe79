package proxy

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"lockstep/internal/resp"
	"lockstep/proxy/internal/access"
	"lockstep/proxy/internal/command"
	"lockstep/proxy/internal/upstream"
)

// change moves the client to another profile, if Redis accepts the command that asks for it. The
// command goes over the link that is in that state already, so it changes nothing for other clients.
// While Redis is out of reach, offline answers instead, so that new clients can still read rows.
func (s *session) change(to upstream.Profile, args []string, offline func(*resp.Writer) bool) (ok bool) {
	s.settle()
	if s.private != nil {
		ok = s.forwardAndWait(entry{cmd: newCommand(args)})
	} else {
		link := s.server.acquire(to)
		defer link.Release()
		frame, err := ask(link, args)
		if ok = err == nil && !resp.IsError(frame); ok && args[0] == "HELLO" {
			s.server.helloIn(to).Store(&frame)
		}
		w := resp.Writer{Buf: frame, RESP3: to.RESP3}
		if err != nil {
			if ok = offline(&w); !ok {
				w.Error(errorText(err))
			}
		}
		s.out.Raw(w.Buf)
	}
	if ok {
		s.become(to)
	}
	return ok
}

// ask runs one repeatable command. A refusal of the link's own set-up counts as its reply.
func ask(link sharedConn, args []string) ([]byte, error) {
	batch := &upstream.Batch{Requests: resp.Command(args...), Count: 1, Impatient: true}
	err := link.Do(batch)
	if errors.Is(err, upstream.ErrClosed) {
		err = link.Do(batch)
	}
	if refusal := upstream.Refusal(""); errors.As(err, &refusal) {
		return errorFrame(command.Error(refusal)), nil
	}
	if err != nil {
		return nil, err
	}
	return batch.Replies, nil
}

// maxLogin is the longest argument that Redis takes from a client that has not logged in.
const maxLogin = 16 << 10

const (
	errSyntax    = command.Error("ERR syntax error")
	errWrongPass = command.Error("WRONGPASS invalid username-password pair or user is disabled.")
	errHelloAuth = command.Error("NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO AUTH " +
		"<user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time")
)

func (s *session) auth(r request) {
	login := upstream.Login{Given: true, Named: len(r.Args) == 3, User: access.DefaultUser, Password: string(r.Args[len(r.Args)-1])}
	args := []string{"AUTH", login.Password}
	if login.Named {
		login.User = string(r.Args[1])
		args = []string{"AUTH", login.User, login.Password}
	}
	to := s.profile
	switch to.Login = login; {
	case len(r.Args) < 2:
		s.refuse(errArity(r.name))
	case s.multi != nil:
		s.refuse(notInMulti(r.name))
	case len(r.Args) > 3:
		s.refuse(errSyntax)
	case len(login.User) > maxLogin || len(login.Password) > maxLogin:
		s.refuse(errWrongPass)
	case s.change(to, args, func(w *resp.Writer) bool { return s.accepts(login) && writeOK(w) }):
		s.user = s.server.users.User(login.User)
	}
}

func (s *session) accepts(login upstream.Login) bool {
	return s.server.users.Accepts(login.User, login.Password)
}

// checkLogin follows Redis, where a client outlives its password until its connection is killed. Mapped
// commands need no connection of the client's, so with a revoked login each first tries the shared link.
func (s *session) checkLogin() error {
	version, login := s.server.users.Version(), s.profile.Login
	if version == s.vouched {
		return nil
	}
	if login.Given && s.accepts(login) || !login.Given && s.server.users.Open() {
		s.vouched = version
		return nil
	}
	frame, err := ask(s.sharedLink(), []string{"PING"})
	if text := string(frame); strings.HasPrefix(text, "-WRONGPASS") || strings.HasPrefix(text, "-NOAUTH") {
		return access.ErrDeleted
	} else if err == nil && resp.IsError(frame) && !strings.HasPrefix(text, "-NOPERM") {
		return errors.New(string(resp.Text(frame)))
	}
	return err
}

func writeOK(w *resp.Writer) bool {
	w.Status("OK")
	return true
}

// greeting is a parsed HELLO.
type greeting struct {
	resp3 bool
	login upstream.Login
	name  *string
}

func parseHello(args [][]byte, resp3 bool) (greeting, error) {
	g := greeting{resp3: resp3}
	if len(args) == 1 {
		return g, nil
	}
	version, ok := parseInt(args[1])
	if !ok {
		return g, command.Error("ERR Protocol version is not an integer or out of range")
	}
	if g.resp3 = version == 3; version != 2 && version != 3 {
		return g, command.Error("NOPROTO unsupported protocol version")
	}
	for rest := args[2:]; len(rest) > 0; {
		switch option := word(rest[0]); {
		case option == "auth" && len(rest) >= 3:
			g.login, rest = upstream.Login{Given: true, Named: true, User: string(rest[1]), Password: string(rest[2])}, rest[3:]
		case option == "setname" && len(rest) >= 2:
			name := string(rest[1])
			if g.name, rest = &name, rest[2:]; !validName(name) {
				return g, errName
			}
		default:
			return g, command.Error("ERR Syntax error in HELLO option '" + string(rest[0][:min(len(rest[0]), 128)]) + "'")
		}
	}
	if len(g.login.User) > maxLogin || len(g.login.Password) > maxLogin {
		return g, errWrongPass
	}
	return g, nil
}

// hello sends Redis a HELLO of its own making: one that fails halfway can still change the user.
func (s *session) hello(r request) {
	g, err := parseHello(r.Args, s.profile.RESP3)
	if s.multi != nil {
		err = notInMulti(r.name)
	} else if err == nil && s.user == nil && !g.login.Given {
		err = errHelloAuth
	}
	if err != nil {
		s.refuse(err)
		return
	}
	to, args := s.profile, []string{"HELLO", "2"}
	if to.RESP3 = g.resp3; g.resp3 {
		args[1] = "3"
	}
	if g.login.Given {
		to.Login, args = g.login, append(args, "AUTH", g.login.User, g.login.Password)
	}
	if g.name != nil && s.private != nil {
		args = append(args, "SETNAME", *g.name)
	}
	if !s.change(to, args, func(w *resp.Writer) bool {
		accepted := !g.login.Given || s.accepts(g.login)
		if accepted {
			s.server.greet(w, to)
		}
		return accepted
	}) {
		return
	}
	if g.login.Given {
		s.user = s.server.users.User(g.login.User)
	}
	if g.name != nil {
		s.client.name = *g.name
	}
}

// greet repeats Redis's last answer to HELLO, or else gives what is true of any Redis that Lockstep supports.
func (s *Server) greet(w *resp.Writer, profile upstream.Profile) {
	if last := s.helloIn(profile).Load(); last != nil {
		w.Raw(*last)
		return
	}
	w.Map(7)
	for _, word := range []string{"server", "redis", "version", "7.0.0", "proto"} {
		w.Bulk(word)
	}
	if profile.RESP3 {
		w.Int(3)
	} else {
		w.Int(2)
	}
	w.Bulk("id")
	w.Int(0)
	for _, word := range []string{"mode", "standalone", "role", "master", "modules"} {
		w.Bulk(word)
	}
	w.Array(0)
}

func parseInt(arg []byte) (int, bool) {
	n, err := strconv.Atoi(string(arg))
	return n, err == nil && strconv.Itoa(n) == string(arg)
}

func (s *session) selectDB(r request) {
	if len(r.Args) != 2 {
		s.refuse(errArity(r.name))
		return
	}
	to, args := s.profile, []string{"SELECT", string(r.Args[1])}
	db, isInt := parseInt(r.Args[1])
	switch to.DB = db; {
	case s.multi != nil:
		s.selectInTransaction(r, to, isInt)
	case !isInt:
		s.forward(entry{cmd: r.Command, readOnly: true})
	default:
		s.change(to, args, func(w *resp.Writer) bool { return (db == 0 || s.server.mappingIn(db) != nil) && writeOK(w) })
	}
}

// selectInTransaction must know now whether the SELECT will succeed, to tell which of the next keys are mapped.
func (s *session) selectInTransaction(r request, to upstream.Profile, isInt bool) {
	if isInt {
		link := s.server.acquire(to)
		defer link.Release()
		frame, err := ask(link, []string{"SELECT", string(r.Args[1])})
		if err == nil && resp.IsError(frame) && !strings.Contains(string(frame), "out of range") {
			err = command.Error(resp.Text(frame))
		}
		if err != nil {
			s.refuse(err)
			return
		}
		if !resp.IsError(frame) {
			s.multi.db = to.DB
		}
	}
	s.forwardPrivately(entry{cmd: r.Command, after: func(frame []byte) []byte {
		if !resp.IsError(frame) {
			s.become(to)
		}
		return frame
	}})
}

func (s *session) reset(r request) {
	if len(r.Args) != 1 {
		s.refuse(errArity(r.name))
		return
	}
	s.settle()
	s.flush()
	s.multi, s.watches, s.client = nil, watches{}, clientState{}
	if s.private == nil {
		s.out.Status("RESET")
	} else if !s.forwardAndWait(entry{cmd: r.Command, expect: upstream.Expect{Name: r.name}}) {
		s.quit()
	}
	s.become(upstream.Profile{Bulk: s.profile.Bulk})
	s.user = nil
	s.admitAnonymous()
}

// administer makes a change of users or passwords through this proxy take effect here at once.
func (s *session) administer(r request) {
	e := entry{cmd: r.Command}
	switch r.sub() {
	case "setuser", "deluser", "load", "set":
		e.after = func(frame []byte) []byte {
			_ = s.server.users.Refresh(context.Background())
			return frame
		}
		s.forwardPrivately(e) // It may end its own connection.
		s.settle()
	default:
		s.forward(e)
	}
}
