// Package witness is the program in the suite's pods. It reports from inside
// the container when it starts, is told to stop, and exits. Its death shows as
// the end of its connection.
package witness

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"
)

// Dir holds Socket, on a node and in its pods.
const (
	Dir    = "/var/lib/witness"
	Socket = Dir + "/socket"
)

// Report is one line that a witness sends.
type Report struct {
	Clock          time.Duration
	Kind           timeline.Kind
	Pod, Container string
	Text           string
}

// Main runs the witness and returns its exit code. Without arguments it is a
// pod's pause process.
func Main(args []string) (int, error) {
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	if len(args) == 0 {
		<-term
		return 0, nil
	}

	flags := flag.NewFlagSet("witness", flag.ContinueOnError)
	container := flags.String("container", "", "name of this container")
	linger := flags.Duration("linger", -1, "exit this long after SIGTERM; negative ignores it")
	code := flags.Int("exit-code", 0, "code to exit with")
	finish := flags.Bool("finish", false, "exit at once")
	preStop := flags.Duration("pre-stop", -1, "be a preStop hook that takes this long")
	port := flags.Int("port", 0, "accept TCP connections until SIGTERM")
	wrap := flags.Bool("wrap", false, "run the arguments as the container's program, and pass SIGTERM on")
	if err := flags.Parse(args); err != nil {
		return 0, err
	}

	ctx := context.Background()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", Socket)
	if err != nil {
		return 0, err
	}
	report := func(kind timeline.Kind, text string) {
		line, _ := json.Marshal(Report{timeline.Clock(), kind, os.Getenv("POD_NAME"), *container, text})
		_, _ = conn.Write(append(line, '\n')) // nobody else is there to tell
	}
	if *preStop >= 0 {
		report(timeline.PreStop, "")
		time.Sleep(*preStop)
		return 0, nil
	}
	stopServing, err := serve(ctx, *port)
	if err != nil {
		return 0, err
	}
	report(timeline.Started, "")
	if *wrap {
		own, err := wrapped(ctx, flags.Args(), term, report)
		return cmp.Or(own, *code), err
	}
	if flags.NArg() > 0 {
		go campaign(ctx, flags.Args(), report)
	}
	if !*finish {
		<-term
		report(timeline.SIGTERM, "")
		stopServing()
		if *linger < 0 {
			*linger = 24 * time.Hour
		}
		time.Sleep(*linger)
	}
	report(timeline.Exited, fmt.Sprint("code ", *code))
	return *code, nil
}

func serve(ctx context.Context, port int) (stop func(), err error) {
	if port == 0 {
		return func() {}, nil
	}
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint(":", port))
	if err != nil {
		return nil, err
	}
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			_ = c.Close()
		}
	}()
	return func() { _ = l.Close() }, nil
}

func wrapped(ctx context.Context, argv []string, term <-chan os.Signal, report func(timeline.Kind, string)) (int, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() {
		signal := <-term
		report(timeline.SIGTERM, "")
		_ = cmd.Process.Signal(signal) // fails only if it has ended already
	}()
	_ = cmd.Wait() // ProcessState has the outcome
	report(timeline.Exited, fmt.Sprint("code ", cmd.ProcessState.ExitCode()))
	return cmd.ProcessState.ExitCode(), nil
}

// campaign runs a program that exits 0 once this pod holds a leader lock. It
// passes on each line of its output as a note.
func campaign(ctx context.Context, argv []string, report func(timeline.Kind, string)) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = notes(report), os.Stderr
	if err := cmd.Run(); err != nil {
		report(timeline.Note, "election failed: "+err.Error())
		return
	}
	report(timeline.Leading, "")
}

type notes func(timeline.Kind, string)

func (n notes) Write(text []byte) (int, error) {
	for line := range strings.Lines(string(text)) {
		n(timeline.Note, strings.TrimSpace(line))
	}
	return len(text), nil
}
