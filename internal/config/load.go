package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// Load reads the file at path, taking its variables from the environment.
func Load(path string, overrides ...Override) (*Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	return Parse(path, data, os.LookupEnv, overrides...)
}

// Parse reads data, the contents of the file called name. A nil lookupEnv finds
// no variable. The error lists every problem, one a line, as "name:line: ...".
func Parse(name string, data []byte, lookupEnv func(string) (string, bool), overrides ...Override) (*Config, error) {
	if lookupEnv == nil {
		lookupEnv = func(string) (string, bool) { return "", false }
	}
	f := &file{name: name, lookupEnv: lookupEnv, overrides: overrides}
	var c *Config
	if root := f.parseYAML(data); root != nil {
		c = readConfig(value{file: f, node: root, line: root.Line}.section())
	}
	if len(f.problems) > 0 {
		return nil, f.err()
	}
	c.File = name
	return c, nil
}

// file is the state of one Parse. Readers note a problem and go on, so that one
// run reports them all.
type file struct {
	name      string
	lookupEnv func(string) (string, bool)
	overrides []Override
	problems  []problem
}

const notInFile = -1

type problem struct {
	line    int // or notInFile
	message string
}

func (f *file) fail(line int, message string) {
	// A node behind an anchor is read once for each use.
	if p := (problem{line, message}); !slices.Contains(f.problems, p) {
		f.problems = append(f.problems, p)
	}
}

func (f *file) err() error {
	slices.SortStableFunc(f.problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	errs := make([]error, len(f.problems))
	for i, p := range f.problems {
		if errs[i] = errors.New(p.message); p.line != notInFile {
			errs[i] = fmt.Errorf("%s:%d: %s", f.name, p.line, p.message)
		}
	}
	return errors.Join(errs...)
}

// mayHoldPassword reports whether text looks like a URL or a connection string,
// which a slip of indentation can put under any key.
func mayHoldPassword(text string) bool {
	return strings.ContainsAny(text, "@=") || strings.Contains(text, "://")
}
