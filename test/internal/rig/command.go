package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/testenv"
)

// Command prepares a program that runs in dir, and ends with the test at the latest.
func Command(t *testing.T, dir, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	// By default the race detector delays every exit by a second.
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	return cmd
}

// Lockstep prepares the lockstep binary.
func Lockstep(t *testing.T, args ...string) *exec.Cmd {
	return Command(t, "", testenv.Binary(t), args...)
}

// Result is what a program left behind.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Combined returns all the output, and the exit code.
func (r Result) Combined() (output string, code int) { return r.Stdout + r.Stderr, r.Code }

// Finish runs a program, which must start and must not be killed.
func Finish(t *testing.T, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	require.True(t, cmd.ProcessState != nil && cmd.ProcessState.Exited(), "%v: %v\n%s%s", cmd, err, &stdout, &stderr)
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Output returns the standard output of a program that must succeed.
func Output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	result := Finish(t, cmd)
	require.Zero(t, result.Code, "%v\n%s%s", cmd, result.Stdout, result.Stderr)
	return result.Stdout
}

// Run runs lockstep, and returns all its output and its exit code.
func Run(t *testing.T, args ...string) (output string, code int) {
	t.Helper()
	return Finish(t, Lockstep(t, args...)).Combined()
}

// Save writes a configuration to a new lockstep.yaml.
func Save(t *testing.T, yaml string) (path string) {
	path = filepath.Join(t.TempDir(), "lockstep.yaml")
	require.NoError(t, os.WriteFile(path, []byte(yaml), 0o600))
	return path
}

// Save writes the rig's settings to a new lockstep.yaml. Its addresses are free, whatever else runs on the machine.
func (r *Rig) Save() (path string) {
	return Save(r.T, r.YAML()+"listen: "+testenv.FreeAddr(r.T)+"\nadmin: "+testenv.FreeAddr(r.T)+"\n")
}

// Command prepares one of lockstep's commands, with the rig's settings.
func (r *Rig) Command(args ...string) *exec.Cmd {
	return Command(r.T, "", r.program(), append(args, "--config", r.Save())...)
}

// Run runs one of lockstep's commands with the rig's settings. It must exit with the given code.
func (r *Rig) Run(code int, args ...string) (stdout, stderr string) {
	r.T.Helper()
	result := Finish(r.T, r.Command(args...))
	require.Equal(r.T, code, result.Code, "%v\n%s%s", args, result.Stdout, result.Stderr)
	require.NotContains(r.T, result.Stderr, "goroutine ") // A panic exits with 2, too.
	return result.Stdout, result.Stderr
}

// InstallTriggers runs triggers install.
func (r *Rig) InstallTriggers() {
	r.T.Helper()
	r.Run(0, "triggers", "install")
}
