package harness

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// patience bounds every wait. It is reached only when something hangs, however busy the machine.
const patience = 5 * time.Minute

// Await polls until done reports true or fails.
func Await(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		ok, err := done()
		if ok && err == nil {
			return nil
		}
		if err = errors.Join(err, Sleep(ctx, 200*time.Millisecond)); err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
	}
}

// Sleep waits for the duration, or fails when the context ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Ports come from below Linux's ephemeral range, so that no outgoing connection can take one
// between our choosing it and a server's binding it.
const firstPort, portCount = 20000, 12000

var (
	portOffset = rand.Int64N(portCount)
	portsTried atomic.Int64
)

// FreeAddress is a loopback address that nothing listens on.
func FreeAddress() string {
	for range portCount {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+(portOffset+portsTried.Add(1))%portCount)
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
	panic("no free port on loopback")
}

// Process is a server that runs in a directory of its own and never outlives this program.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	exit    error
}

// Start runs a program in dir, with env added to this program's environment.
func Start(dir string, env []string, program string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(dir, filepath.Base(program)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), env...), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, logPath: log.Name(), exited: make(chan struct{})}
	go func() {
		p.exit = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Log is all that the process has printed.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// AwaitLog waits until the process has printed the text so many times.
func (p *Process) AwaitLog(ctx context.Context, text string, times int) error {
	return Await(ctx, fmt.Sprintf("%s to log %q", p.cmd.Path, text), func() (bool, error) {
		select {
		case <-p.exited:
			return false, fmt.Errorf("it exited (%s):\n%s", p.cmd.ProcessState, p.Log())
		default:
			return strings.Count(p.Log(), text) >= times, nil
		}
	})
}

// Stop sends SIGTERM and waits. Any exit status but 0 is an error.
func (p *Process) Stop() error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	defer time.AfterFunc(patience, p.Kill).Stop()
	<-p.exited
	if p.exit != nil {
		return fmt.Errorf("%s: %w\n%s", p.cmd.Path, p.exit, p.Log())
	}
	return nil
}

// Kill ends the process at once, if it still runs.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Usage is what a process has taken from the machine since it started.
type Usage struct {
	CPUSeconds           float64
	ResidentMiB, PeakMiB float64
}

// Usage reads the kernel's account of the process.
func (p *Process) Usage() (Usage, error) {
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return Usage{}, err
	}
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	const mib = 1 << 20
	return Usage{stat.CPUTime(), float64(status.VmRSS) / mib, float64(status.VmHWM) / mib}, errors.Join(statErr, statusErr)
}
