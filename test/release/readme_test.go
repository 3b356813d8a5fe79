//go:build release

package release

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

// reader follows the README in a copy of the checkout, with servers and ports of its own.
type reader struct {
	t             *testing.T
	readme, dir   string
	env           []string
	listen, admin string
	ownAddresses  *strings.Replacer
}

func TestTheREADMEsCommandsWork(t *testing.T) {
	r := newReader(t)
	var lines []string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(r.readme, -1) {
		lines = slices.AppendSeq(lines, strings.Lines(strings.ReplaceAll(block[1], "\\\n", "")))
	}
	var servers []string
	for _, line := range lines {
		command, comment, _ := strings.Cut(line, " # ")
		command = strings.TrimSpace(command)
		t.Log(command)
		switch {
		case command == "make run":
			servers = append(servers, "demo")
			r.serve(command, r.followTranscript)
		case strings.HasPrefix(command, "lockstep serve"):
			servers = append(servers, "serve")
			r.serve(command, func() { require.Contains(t, r.run(strings.TrimPrefix(comment, "now: ")), "stock\n1000\n") })
		case command == "make test": // It is a suite of its own.
			require.Contains(t, r.run("make --dry-run test"), "go test")
		case strings.HasPrefix(command, "export "):
			r.env = append(r.env, strings.TrimPrefix(command, "export "))
		default:
			r.run(command)
		}
	}
	require.Equal(t, []string{"demo", "serve"}, servers)
}

func newReader(t *testing.T) *reader {
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	r := &reader{t: t, readme: string(readme), dir: t.TempDir(), listen: testenv.FreeAddr(t), admin: testenv.FreeAddr(t)}
	rig.Output(t, rig.Command(t, "../..", "sh", "-c", `git ls-files -z --cached --others --exclude-standard | tar -c --null -T - | tar -x -C "$0"`, r.dir))

	shop, bin := rig.OnPostgres(t, products), t.TempDir()
	_, port, _ := net.SplitHostPort(r.listen)
	own := []string{
		"redis://127.0.0.1:6379", shop.CacheURL,
		"shop:${DB_PASSWORD}@127.0.0.1/shop", "postgres:${DB_PASSWORD}@" + shop.Server.Addr + "/" + shop.Server.Name,
		"redis-cli -p 6380", "redis-cli -p " + port,
	}
	for pair := range slices.Chunk(own, 2) {
		require.Contains(t, r.readme, pair[0], "a command would reach a server that is not the test's")
	}
	r.ownAddresses = strings.NewReplacer(own...)
	// The last two let the builds share Go's cache with the archive's.
	r.env = []string{"GOBIN=" + bin, "PATH=" + bin + string(filepath.ListSeparator) + os.Getenv("PATH"),
		"LOCKSTEP_LISTEN=" + r.listen, "LOCKSTEP_ADMIN=" + r.admin, "MAKEFLAGS=", "CGO_ENABLED=0", "GOFLAGS=-trimpath"}
	return r
}

func (r *reader) shell(command string) *exec.Cmd {
	cmd := rig.Command(r.t, r.dir, "sh", "-c", "exec "+r.ownAddresses.Replace(command))
	cmd.Env = append(cmd.Env, r.env...)
	return cmd
}

func (r *reader) run(command string) string { return rig.Output(r.t, r.shell(command)) }

// serve calls use while the command serves. It then presses Ctrl-C, which must end the command with no complaint.
func (r *reader) serve(command string, use func()) {
	var output strings.Builder
	cmd := r.shell(command)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &output, &output, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	require.NoError(r.t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	// The command may have to compile first, so only the test's own timeout bounds this.
	for !r.ready() {
		select {
		case err := <-ended:
			r.t.Fatalf("%s has ended: %v\n%s", command, err, &output)
		case <-time.After(50 * time.Millisecond):
		}
	}
	use()
	require.NoError(r.t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
	if err := <-ended; err != nil { // make passes the signal on to its own caller.
		require.EqualError(r.t, err, "signal: interrupt", "%s", &output)
	}
	require.NotRegexp(r.t, `\*\*\*|level=ERROR`, output.String())
}

func (r *reader) ready() bool {
	response, err := (&http.Client{Timeout: 10 * time.Second}).Get("http://" + r.admin + "/readyz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// followTranscript types the README's redis-cli session, and expects its replies.
func (r *reader) followTranscript() {
	session := regexp.MustCompile("(?s)```\n\\$ (redis-cli .*?)\n(.*?)```").FindStringSubmatch(r.readme)
	require.NotNil(r.t, session)
	var typed, want strings.Builder
	for line := range strings.Lines(session[2]) {
		if command, ok := strings.CutPrefix(line, "127.0.0.1:6380> "); ok {
			typed.WriteString(command)
		} else {
			want.WriteString(line)
		}
	}
	cli := r.shell(session[1] + " --no-raw")
	cli.Stdin = strings.NewReader(typed.String())
	// redis-cli adds the time of a slow reply.
	require.Equal(r.t, want.String(), regexp.MustCompile(`(?m)^\([\d.]+s\)\n`).ReplaceAllString(rig.Output(r.t, cli), ""))
}
