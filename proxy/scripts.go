package proxy

import (
	"context"
	"errors"
	"slices"
	"strings"

	"lockstep/backend"
	"lockstep/internal/resp"
	"lockstep/proxy/internal/command"
	"lockstep/proxy/internal/script"
)

const errNoScript = command.Error("NOSCRIPT No matching script. Please use EVAL.")

// longestPrefix spares a script's large arguments a copy.
const longestPrefix = 1 << 10

var errNoSandbox = backend.Unsupported.Because("the embedded cache does not run scripts; set cache.url to a Redis")

func isScriptCall(name string) bool {
	name = strings.TrimSuffix(name, "_ro")
	return name == "eval" || name == "evalsha" || name == "fcall"
}

// runScript passes a script or function call to Redis, unless it may touch a mapped key.
func (s *session) runScript(r request) {
	if s.server.options.NoScripts {
		s.refuse(errNoSandbox)
		return
	}
	if len(r.Args) < 3 {
		s.refuse(errArity(r.name))
		return
	}
	id, facts, err := s.identifyScript(r)
	if err == nil {
		err = s.checkScript(r, id, facts)
	}
	switch {
	case errors.Is(err, errNoScript):
		// Let Redis say so, in or out of MULTI: no script has this SHA-1.
		s.forward(entry{cmd: newCommand([]string{r.name, strings.Repeat("0", 40), "0"}), readOnly: true})
	case err != nil:
		s.refuse(err)
	default:
		s.forward(entry{cmd: r.Command, readOnly: strings.HasSuffix(r.name, "_ro")})
	}
}

// identifyScript returns a script's SHA-1 or a function's library. A script that no proxy has seen
// counts as not loaded, on which clients send its text.
func (s *session) identifyScript(r request) (string, script.Facts, error) {
	registry, ctx := s.server.scripts, context.Background()
	switch strings.TrimSuffix(r.name, "_ro") {
	case "eval":
		sha, facts := registry.Learn(r.Args[1])
		return sha, facts, nil
	case "evalsha":
		sha := strings.ToLower(string(r.Args[1]))
		facts, known, err := registry.Script(ctx, sha)
		if err == nil && !known {
			err = errNoScript
		}
		return sha, facts, err
	default:
		function, err := registry.Function(ctx, string(r.Args[1]))
		return function.Library, function.Facts, err
	}
}

func (s *session) checkScript(r request, id string, facts script.Facts) error {
	name := strings.ToUpper(r.name)
	for _, at := range s.keys {
		if m, _, _ := s.server.backend.Match(s.db(), r.Args[at]); m != nil {
			return unsupported("%s names a key of mapping %s, and scripts cannot use mapped keys; use one atomic command such as DECRBY or MSET", name, m.Pattern)
		}
	}
	if slices.ContainsFunc(s.server.options.UnmappedScripts, func(listed string) bool { return strings.EqualFold(listed, id) }) {
		return nil
	}
	if facts.Reserved || slices.ContainsFunc(r.Args[3:], isReserved) {
		return errReserved(r.name)
	}
	m, err := s.suspectedMapping(r, facts)
	if m != nil {
		return unsupported("%s seems to build keys of mapping %s, and scripts cannot use mapped keys; if it never does, add %s to scripts.unmapped", name, m.Pattern, id)
	}
	return err
}

func (s *session) suspectedMapping(r request, facts script.Facts) (*backend.Mapping, error) {
	suspects := slices.Clip(facts.Suspects)
	for _, arg := range r.Args[3:] {
		suspects = append(suspects, s.server.scripts.Opened(arg)...)
		if facts.Joins && len(arg) <= longestPrefix {
			suspects = append(suspects, s.server.scripts.Opened(append(slices.Clip(arg), ':'))...)
		}
	}
	for _, m := range suspects {
		if m.DB == s.db() || facts.Selects {
			return m, nil
		}
	}
	dbs := []int{s.db()}
	for _, m := range s.server.backend.Mappings() {
		if facts.Selects && !slices.Contains(dbs, m.DB) {
			dbs = append(dbs, m.DB)
		}
	}
	for _, db := range dbs {
		for _, arg := range r.Args[3:] {
			if m, _, err := s.server.backend.Match(db, arg); m != nil || err != nil {
				return m, err
			}
		}
	}
	return nil, nil
}

// manageScripts keeps the registry in step with SCRIPT and FUNCTION.
func (s *session) manageScripts(r request) {
	registry, ctx := s.server.scripts, context.Background()
	e := entry{cmd: r.Command}
	onSuccess := func(follow func() error) {
		e.after = func(frame []byte) []byte {
			if !resp.IsError(frame) {
				_ = follow() // At worst another proxy answers NOSCRIPT.
			}
			return frame
		}
	}
	switch what := r.name + " " + r.sub(); {
	case s.server.options.NoScripts:
		s.refuse(errNoSandbox)
		return
	case what == "script debug":
		s.refuse(unsupported("SCRIPT DEBUG changes the protocol; send it to Redis itself"))
		return
	case what == "script kill", what == "function kill", what == "function stats": // The shared link may be behind that script.
		s.forwardPrivately(e)
		return
	case what == "script load" && len(r.Args) == 3:
		registry.Learn(r.Args[2])
		onSuccess(func() error { return registry.Share(ctx, r.Args[2]) })
	case what == "script flush":
		onSuccess(func() error { return registry.Unshare(ctx) })
	case what == "script exists":
		e.after = func(frame []byte) []byte { return s.onlyKnownScripts(r.Args[2:], frame) }
	case r.name == "function" && r.info != nil && r.info.Write:
		if s.multi != nil { // A call queued after it could not be checked.
			s.refuse(notInMulti(what))
			return
		}
		defer registry.ForgetFunctions()
	}
	s.forward(e)
	s.settle()
}

func (s *session) onlyKnownScripts(shas [][]byte, frame []byte) []byte {
	if frame[0] != '*' {
		return frame
	}
	var w resp.Writer
	w.Array(len(shas))
	for i, loaded := range resp.Elements(frame) {
		if resp.Int(loaded) == 1 {
			if _, known, _ := s.server.scripts.Script(context.Background(), strings.ToLower(string(shas[i]))); !known {
				loaded = []byte(":0\r\n")
			}
		}
		w.Raw(loaded)
	}
	return w.Buf
}
