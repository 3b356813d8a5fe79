package proxy

import (
	"lockstep/internal/resp"
	"lockstep/proxy/internal/command"
	"lockstep/proxy/internal/upstream"
)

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
