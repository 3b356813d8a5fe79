package testenv

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/jmoiron/sqlx"
)

type mysqlProgram struct {
	path  string
	maria bool
}

var findMySQL = sync.OnceValues(func() (p mysqlProgram, err error) {
	if p.path, err = exec.LookPath(cmp.Or(os.Getenv("LOCKSTEP_TEST_MYSQLD"), "mariadbd")); err != nil && os.Getenv("LOCKSTEP_TEST_MYSQLD") == "" {
		p.path, err = exec.LookPath("/usr/sbin/mariadbd")
	}
	if err != nil {
		return p, fmt.Errorf("install MariaDB with `.ci/install mariadb`, or set LOCKSTEP_TEST_MYSQLD: %w", err)
	}
	version, err := exec.Command(p.path, "--no-defaults", "--version").Output()
	p.maria = strings.Contains(string(version), "MariaDB")
	return p, err
})

// arguments are those that a data directory is made with, and must keep.
func (p mysqlProgram) arguments(data string) []string {
	arguments := []string{"--no-defaults", "--datadir=" + data, "--skip-name-resolve", "--innodb-buffer-pool-size=64M"}
	if account, err := user.Current(); err == nil && account.Uid == "0" {
		arguments = append(arguments, "--user=root")
	}
	if p.maria {
		return append(arguments, "--innodb-log-file-size=16M")
	}
	return append(arguments, "--innodb-redo-log-capacity=16M")
}

// mysqlTemplate is a data directory to copy, as making one takes seconds.
var mysqlTemplate = sync.OnceValues(func() (string, error) {
	p, err := findMySQL()
	if err != nil {
		return "", err
	}
	dir, err := newScratchDir("mysql-template")
	if err != nil {
		return "", err
	}
	data := filepath.Join(dir, "data")
	cmd := exec.Command(p.path, append(p.arguments(data), "--initialize-insecure", "--tmpdir="+dir)...)
	if p.maria {
		cmd = exec.Command(filepath.Join(filepath.Dir(p.path), "..", "bin", "mariadb-install-db"),
			append(p.arguments(data), "--auth-root-authentication-method=normal", "--skip-test-db", "--tmpdir="+dir)...)
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w:\n%s", cmd.Path, err, tail(string(output)))
	}
	return data, os.RemoveAll(filepath.Join(data, "auto.cnf")) // Each copy gets a server_uuid of its own.
})

var mysqlCount atomic.Int32

// A mysqlServer is a data directory and the process that serves it.
type mysqlServer struct {
	mysqlProgram
	port        port
	dir         string
	settings    []string
	environment []string // added to the test's
	process     *process
}

func startMySQLServer(settings []string) (s *mysqlServer, err error) {
	template, err := mysqlTemplate()
	if err != nil {
		return nil, err
	}
	s = &mysqlServer{settings: append([]string{fmt.Sprint("--server-id=", mysqlCount.Add(1))}, settings...)}
	if s.mysqlProgram, err = findMySQL(); err != nil {
		return nil, err
	}
	if s.dir, err = newScratchDir("mysql"); err != nil {
		return nil, err
	}
	if err = os.CopyFS(s.data(), os.DirFS(template)); err != nil {
		return nil, err
	}
	if s.port, err = reservePort(); err != nil {
		return nil, err
	}
	// Names are not resolved, so 127.0.0.1 is not localhost.
	if err = os.WriteFile(filepath.Join(s.dir, "init.sql"), []byte("SET sql_log_bin = 0;\nCREATE USER IF NOT EXISTS root@'127.0.0.1';\nGRANT ALL ON *.* TO root@'127.0.0.1' WITH GRANT OPTION;\n"), 0o644); err != nil {
		return nil, err
	}
	return s, retryBind(s.start)
}

func (s *mysqlServer) data() string { return filepath.Join(s.dir, "data") }

func (s *mysqlServer) log() logFile { return logFile(filepath.Join(s.dir, "log")) }

func (s *mysqlServer) start() (err error) {
	own := []string{
		"--bind-address=127.0.0.1", "--port=" + portOf(s.port.addr), "--socket=" + filepath.Join(s.dir, "socket"), "--tmpdir=" + s.dir,
		"--init-file=" + filepath.Join(s.dir, "init.sql"), "--character-set-server=utf8mb4", "--max-connections=500", "--innodb-use-native-aio=0", "--secure-file-priv=" + s.dir,
	}
	if !s.maria {
		own = append(own, "--mysqlx=off")
	}
	cmd := exec.Command(s.path, slices.Concat(s.arguments(s.data()), own, s.settings)...)
	cmd.Env = append(os.Environ(), s.environment...)
	if s.process, err = startProcess(cmd, s.log(), syscall.SIGKILL); err != nil {
		return err
	}
	return s.process.await(func() bool {
		return strings.Contains(s.process.output(), "ready for connections") && s.exec("DO 0") == nil
	})
}

// exec goes through the socket, which needs no TLS and can only be this server's.
func (s *mysqlServer) exec(statements string) error {
	db, err := sqlx.Open("mysql", "root@unix("+filepath.Join(s.dir, "socket")+")/?multiStatements=true")
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Exec(statements)
	return err
}

func (s *mysqlServer) destroy() error {
	defer s.port.release()
	return cmp.Or(s.process.kill(), os.RemoveAll(s.dir))
}
