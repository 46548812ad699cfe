// Package storetest gives tests a real PostgreSQL.
package storetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

const nobody = 65534

// A Postgres is a private server on loopback.
type Postgres struct {
	// URL names a database of the server's, with the password of its superuser.
	URL string

	programs, dir, port string
	server              *exec.Cmd
	lifeline            io.Closer
	fail                func(args ...any)
}

// StartPostgres starts a server that lasts as long as the test, or skips.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	p := &Postgres{programs: findPrograms(t), fail: t.Error}
	t.Cleanup(p.remove)
	if err := p.create(); err != nil {
		t.Fatal(err)
	}
	return p
}

func findPrograms(t testing.TB) string {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		t.Skip("needs Debian's package postgresql")
	}
	if exec.Command("id", "-un").Run() != nil {
		t.Skip("needs a user with a name, for initdb")
	}
	return filepath.Dir(found[len(found)-1])
}

func (p *Postgres) create() (err error) {
	// Only its owner may enter a test's own directory, and the server refuses to be root.
	if p.dir, err = os.MkdirTemp("", "spaces-postgres-"); err != nil {
		return err
	}
	password := rand.Text()
	if err := os.WriteFile(filepath.Join(p.dir, "password"), []byte(password), 0o644); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		err := errors.Join(os.Chown(p.dir, nobody, nobody), os.Chown(filepath.Join(p.dir, "password"), nobody, nobody))
		if err != nil {
			return err
		}
	}
	initdb := p.command(filepath.Join(p.programs, "initdb"), "--pgdata=data", "--username=spaces", "--pwfile=password",
		"--auth=md5", "--encoding=UTF8", "--no-locale", "--no-sync")
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	if p.port, err = freePort(); err != nil {
		return err
	}
	p.URL = "postgres://spaces:" + password + "@127.0.0.1:" + p.port + "/postgres?sslmode=disable"
	return p.start()
}

// freePort stays below the ports that the kernel hands out, so that none takes it during a Stop.
func freePort() (port string, err error) {
	for range 100 {
		port = strconv.Itoa(20000 + mathrand.IntN(10000))
		var listener net.Listener
		listener, err = net.Listen("tcp", "127.0.0.1:"+port)
		if err == nil {
			return port, listener.Close()
		}
	}
	return "", err
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Dir, command.Env = p.dir, []string{"PATH=/usr/bin:/bin"}
	if os.Geteuid() == 0 {
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return command
}

// Start undoes Stop, and returns once the server answers.
func (p *Postgres) Start() {
	if err := p.start(); err != nil {
		p.fail(err)
	}
}

func (p *Postgres) start() (err error) {
	if p.server != nil {
		return nil
	}
	// The shell stops the server when its input ends, so also when the test is killed.
	server := p.command("/bin/sh", "-c", `"$@" >log 2>&1 & read -r _; kill -INT $!; wait`, "sh",
		filepath.Join(p.programs, "postgres"), "-D", "data", "-h",
		"127.0.0.1", "-p", p.port, "-k", "", "-F", "-B", "32MB")
	if p.lifeline, err = server.StdinPipe(); err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	p.server = server
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		conn, err := pgx.Connect(ctx, p.URL)
		if err == nil {
			return conn.Close(ctx)
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
			return fmt.Errorf("PostgreSQL did not start: %w\n%s", err, log)
		}
	}
}

// Stop shuts the server down as a restart does: it ends every connection, and keeps the data.
func (p *Postgres) Stop() {
	if p.server == nil {
		return
	}
	if err := errors.Join(p.lifeline.Close(), p.server.Wait()); err != nil {
		p.fail(err)
	}
	p.server = nil
}

func (p *Postgres) remove() {
	p.Stop()
	if err := os.RemoveAll(p.dir); err != nil {
		p.fail(err)
	}
}
