package testenv

import (
	"bytes"
	_ "embed" // for diskSource
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

//go:embed testdata/disk.c
var diskSource []byte

// Disk stands between a server and its files.
type Disk struct {
	t    testing.TB
	flag string
}

// RestartOnDisk restarts the server on a Disk. It needs a C compiler.
func (m *MySQL) RestartOnDisk() Disk {
	m.t.Helper()
	d, library := Disk{m.t, filepath.Join(m.server.dir, "stalled")}, filepath.Join(m.server.dir, "disk.so")
	cc := exec.Command("cc", "-shared", "-fPIC", fmt.Sprintf("-DSTALL_FLAG=%q", d.flag), "-o", library, "-xc", "-", "-ldl")
	cc.Stdin, cc.Stderr = bytes.NewReader(diskSource), os.Stderr
	check(m.t, "compile the disk", cc.Run())
	m.server.environment = []string{"LD_PRELOAD=" + library}
	m.Restart()
	return d
}

// Stall holds up the writes to InnoDB's redo log, so that a crash loses them.
func (d Disk) Stall() {
	d.t.Helper()
	check(d.t, "stall the disk", os.WriteFile(d.flag, nil, 0o644))
}

// Resume undoes Stall.
func (d Disk) Resume() {
	d.t.Helper()
	check(d.t, "resume the disk", os.Remove(d.flag))
}
