package script

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/redis/go-redis/v9"

	"lockstep/backend"
)

const (
	// sourcesKey is a hash of SHA-1 to source, so that a script loaded through one proxy works through all.
	sourcesKey        = backend.Reserved + "scripts"
	rememberedScripts = 16384
	// librariesFresh is how long a function library that was replaced through another proxy can go unnoticed.
	librariesFresh = time.Second
)

// Registry knows the Facts of the scripts and functions that clients can call by name.
type Registry struct {
	*Inspector
	client  *redis.Client
	scripts *lru.Cache[string, Facts]

	mu        sync.Mutex
	functions map[string]Function
	listed    time.Time
}

// Function is a function's library and that library's Facts.
type Function struct {
	Library string
	Facts
}

// NewRegistry returns a Registry that asks through the proxy's own client.
func NewRegistry(client *redis.Client, mappings []backend.Mapping) *Registry {
	scripts, _ := lru.New[string, Facts](rememberedScripts) // It fails only on a size below one.
	return &Registry{Inspector: NewInspector(mappings), client: client, scripts: scripts}
}

// Learn inspects a script, and returns its SHA-1 too.
func (r *Registry) Learn(source []byte) (string, Facts) {
	sum := sha1.Sum(source)
	sha := hex.EncodeToString(sum[:])
	facts, known := r.scripts.Get(sha)
	if !known {
		facts = r.Inspect(source)
		r.scripts.Add(sha, facts)
	}
	return sha, facts
}

// Share tells the other proxies about a script that Redis has loaded.
func (r *Registry) Share(ctx context.Context, source []byte) error {
	sha, _ := r.Learn(source)
	return r.client.HSet(ctx, sourcesKey, sha, source).Err()
}

// Unshare follows SCRIPT FLUSH.
func (r *Registry) Unshare(ctx context.Context) error { return r.client.Unlink(ctx, sourcesKey).Err() }

// Script returns the Facts of a script, if any proxy has seen its text. Redis cannot be asked for that.
func (r *Registry) Script(ctx context.Context, sha string) (facts Facts, known bool, err error) {
	if facts, known = r.scripts.Get(sha); known || len(sha) != 2*sha1.Size {
		return facts, known, nil
	}
	source, err := r.client.HGet(ctx, sourcesKey, sha).Bytes()
	if err != nil {
		if errors.Is(err, redis.Nil) {
			err = nil
		}
		return Facts{}, false, err
	}
	actual, facts := r.Learn(source)
	return facts, actual == sha, nil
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
		_, facts := r.Learn([]byte(library.Code))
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
