package script

import (
	"bytes"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/redis/go-redis/v9"

	"lockstep/backend"
	"lockstep/proxy/internal/lua"
)

const (
	// sourcesKey is a hash of SHA-1 to source, so that a script loaded through one proxy works through all.
	sourcesKey        = backend.Reserved + "scripts"
	rememberedScripts = 4096
	rememberedBytes   = 32 << 20
	// librariesFresh is how long a function library that was replaced through another proxy can go unnoticed.
	librariesFresh = time.Second
)

// Registry knows the Facts of the scripts and functions that clients can call by name.
type Registry struct {
	*Inspector
	client  redis.UniversalClient
	scripts *lru.Cache[string, *Script]
	bytes   atomic.Int64 // of their sources

	mu        sync.Mutex
	functions map[string]Function
	listed    time.Time
}

// Function is a function's library and that library's Facts.
type Function struct {
	Library string
	Facts
}

// Script is a script's text, and what follows from it.
type Script struct {
	SHA string
	Facts
	// Compile does its work once, and only for scripts that run in the proxy.
	Compile func() (*lua.Script, error)

	source []byte
	loaded atomic.Bool
}

// NewRegistry returns a Registry that asks through the proxy's own client.
func NewRegistry(client redis.UniversalClient, mappings []backend.Mapping) *Registry {
	r := &Registry{Inspector: newInspector(mappings), client: client}
	// It fails only on a size below one.
	r.scripts, _ = lru.NewWithEvict(rememberedScripts, func(_ string, s *Script) { r.bytes.Add(-int64(len(s.source))) })
	return r
}

// Learn inspects a script, and remembers it for a while.
func (r *Registry) Learn(source []byte) *Script {
	sum := sha1.Sum(source)
	sha := hex.EncodeToString(sum[:])
	if known, ok := r.scripts.Get(sha); ok {
		return known
	}
	s := &Script{SHA: sha, Facts: r.Inspect(source), source: bytes.Clone(source)}
	s.Compile = sync.OnceValues(func() (*lua.Script, error) { return lua.Compile(s.source) })
	if raced, _ := r.scripts.ContainsOrAdd(sha, s); !raced {
		r.bytes.Add(int64(len(source)))
	}
	for r.bytes.Load() > rememberedBytes && r.scripts.Len() > 0 {
		r.scripts.RemoveOldest()
	}
	return s
}

// Share tells the other proxies about a script that Redis has loaded.
func (r *Registry) Share(ctx context.Context, s *Script) error {
	return r.client.HSet(ctx, sourcesKey, s.SHA, s.source).Err()
}

// Load gives a script that ran in the proxy the standing of one that ran in Redis. It tries once,
// so that a Redis that is full or down does not slow every call.
func (r *Registry) Load(ctx context.Context, s *Script) error {
	if s.loaded.Swap(true) {
		return nil
	}
	if err := r.client.ScriptLoad(ctx, string(s.source)).Err(); err != nil {
		return err
	}
	return r.Share(ctx, s)
}

// Flush follows SCRIPT FLUSH.
func (r *Registry) Flush(ctx context.Context) error {
	r.scripts.Purge()
	return r.client.Unlink(ctx, sourcesKey).Err()
}

// Script returns a script whose text any proxy has seen, or else nil. Redis cannot be asked for that.
func (r *Registry) Script(ctx context.Context, sha string) (*Script, error) {
	if known, ok := r.scripts.Get(sha); ok || len(sha) != 2*sha1.Size {
		return known, nil
	}
	source, err := r.client.HGet(ctx, sourcesKey, sha).Bytes()
	if err != nil && !errors.Is(err, redis.Nil) {
		return nil, err
	}
	if err == nil {
		if s := r.Learn(source); s.SHA == sha {
			return s, nil
		}
	}
	return nil, nil
}

// Function returns what is known of a function. It is zero if Redis has no such function.
func (r *Registry) Function(ctx context.Context, name string) (Function, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	name, _, _ = strings.Cut(strings.ToLower(name), "\x00") // Redis may compare only that far.
	if function, known := r.functions[name]; known && time.Since(r.listed) < librariesFresh {
		return function, nil
	}
	listed := time.Now()
	libraries, err := r.client.FunctionList(ctx, redis.FunctionListQuery{WithCode: true}).Result()
	if err != nil {
		return Function{}, err
	}
	r.functions, r.listed = map[string]Function{}, listed
	for _, library := range libraries {
		facts := r.Learn([]byte(library.Code)).Facts
		for _, function := range library.Functions {
			r.functions[strings.ToLower(function.Name)] = Function{library.Name, facts}
		}
	}
	return r.functions[name], nil
}

// ForgetFunctions follows a change of the libraries.
func (r *Registry) ForgetFunctions() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.functions = nil
}
