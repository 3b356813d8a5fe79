//go:build bench && linux

package bench

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"lockstep/test/testenv"
)

var (
	redisBenchmarkRate = regexp.MustCompile(`(?m)^"[^"]*","([\d.]+)"`)
	pgbenchRate        = regexp.MustCompile(`tps = ([\d.]+)`)
	pgbenchRequests    = regexp.MustCompile(`actually processed: (\d+)`)
)

// tool prepares a program that ends with the scenario, even if that is killed.
func tool(t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	// Linux takes the forking thread for the parent, so it must outlive the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%v\n%s", cmd, out)
	return string(out)
}

// figure returns the number that pattern captures in text.
func figure(t *testing.T, pattern *regexp.Regexp, text string) float64 {
	t.Helper()
	match := pattern.FindStringSubmatch(text)
	require.NotNil(t, match, "no %v in:\n%s", pattern, text)
	value, err := strconv.ParseFloat(match[1], 64)
	require.NoError(t, err)
	return value
}

// redisBenchmark returns the requests a second. An error reply fails the run.
func redisBenchmark(t *testing.T, addr string, requests, pipeline int, args ...string) float64 {
	t.Helper()
	rate, _ := redisBenchmarkLoad(t, addr, requests, pipeline, args...)
	return rate
}

// redisBenchmarkLoad also returns the share of the time for which the tool's one thread was running.
func redisBenchmarkLoad(t *testing.T, addr string, requests, pipeline int, args ...string) (rate, busy float64) {
	t.Helper()
	host, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	flags := []string{"-h", host, "-p", port, "--csv", "-c", strconv.Itoa(clients), "-n", strconv.Itoa(requests), "-P", strconv.Itoa(pipeline)}
	cmd := tool(t, "redis-benchmark", append(flags, args...)...)
	rate = figure(t, redisBenchmarkRate, output(t, cmd))
	return rate, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds() * rate / float64(requests)
}

// pgbench runs a script of one prepared statement for a round. An error fails the run.
func (r *scenario) pgbench(script string) tally {
	r.T.Helper()
	program := "pgbench"
	if dir := os.Getenv("LOCKSTEP_TEST_PG_BIN"); dir != "" {
		program = filepath.Join(dir, program)
	}
	cmd := tool(r.T, program, "--no-vacuum", "--protocol=prepared", "--file=-", "--client", strconv.Itoa(clients),
		"--jobs", strconv.Itoa(min(runtime.GOMAXPROCS(0), clients)), "--time", strconv.Itoa(int(roundTime().Seconds())), r.DatabaseURL)
	cmd.Stdin = strings.NewReader(script + ";\n") // It misreads a parameter that ends the file.
	out := output(r.T, cmd)
	return tally{requests: int(figure(r.T, pgbenchRequests, out)), rate: figure(r.T, pgbenchRate, out)}
}

// startTwemproxy puts twemproxy, with default settings, before the rig's Redis,
// and returns its address.
func (r *scenario) startTwemproxy() string {
	t := r.T
	addr, dir := testenv.FreeAddr(t), t.TempDir()
	statsHost, statsPort, err := net.SplitHostPort(testenv.FreeAddr(t))
	require.NoError(t, err)
	config := filepath.Join(dir, "nutcracker.yml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "bench:\n  listen: %s\n  redis: true\n  servers:\n    - %s:1\n", addr, r.Redis.Addr), 0o600))

	cmd := tool(t, "nutcracker", "--conf-file", config, "--stats-addr", statsHost, "--stats-port", statsPort, "--verbose", "3")
	cmd.Stderr = os.Stderr
	runtime.LockOSThread() // As in output; the thread ends with the scenario.
	require.NoError(t, cmd.Start(), `"make bench" installs nutcracker`)
	t.Cleanup(func() { _ = cmd.Wait() })
	require.Eventually(t, func() bool {
		probe, err := net.Dial("tcp", addr)
		return err == nil && probe.Close() == nil
	}, 30*time.Second, 10*time.Millisecond, "twemproxy does not listen")
	return addr
}

// twemproxyClient is goRedis for twemproxy, which closes the connection at a client's greeting.
func (r *scenario) twemproxyClient() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: r.startTwemproxy(), PoolSize: clients, Protocol: 2, DisableIdentity: true})
	client.AddHook(noGreeting{})
	r.T.Cleanup(func() { _ = client.Close() })
	return client
}

// noGreeting answers HELLO as an old Redis would.
type noGreeting struct{}

func (noGreeting) DialHook(next redis.DialHook) redis.DialHook { return next }

func (noGreeting) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (noGreeting) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "hello" {
			return redis.Nil
		}
		return next(ctx, cmd)
	}
}
