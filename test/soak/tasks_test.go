//go:build linux

package soak

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

// A task is a few calls, and the check of what they did.
type task struct {
	name string
	do   func(*player, context.Context) error
}

var tasks = []task{
	{"command", (*player).command},
	{"append once", (*player).appendOnce},
	{"spooled output", (*player).spooledOutput},
	{"pipe", (*player).pipe},
	{"terminal", (*player).terminal},
	{"timeout", (*player).timeout},
	{"cgroup limit", (*player).limit},
	{"canary", (*player).checkCanary},
	{"edit", (*player).edit},
	{"transfer", (*player).transfer},
	{"tree", (*player).tree},
	{"watch", (*player).watch},
	{"network", (*player).network},
	{"undo", (*player).undo},
	{"stalled reader", (*player).stalledReader},
	{"reader that leaves", (*player).readerThatLeaves},
	{"new Session", (*player).reopen},
}

func (p *player) path(name string) string { return filepath.Join(p.home, name) }

func (p *player) word() string { return strconv.FormatUint(p.random.Uint64(), 36) }

// noise is as often small as large, up to 2 MiB.
func (p *player) noise() []byte {
	data := make([]byte, p.random.IntN(2<<(p.random.IntN(11)+10)))
	var seed [32]byte
	copy(seed[:], p.word())
	_, _ = rand.NewChaCha8(seed).Read(data)
	return data
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func numbers(last int) (lines []byte) {
	for i := 1; i <= last; i++ {
		lines = append(strconv.AppendInt(lines, int64(i), 10), '\n')
	}
	return lines
}

// run returns what a script printed, and then its exit code.
func (p *player) run(ctx context.Context, script string, stdin []byte) (string, error) {
	var printed strings.Builder
	ended, err := p.Run(ctx, harness.Sh(script), client.Streams{Stdin: bytes.NewReader(stdin), Stdout: &printed, Stderr: &printed})
	return fmt.Sprint(&printed, ended.GetStatus().GetPhase(), ended.GetStatus().GetExitCode()), err
}

func (p *player) expectRun(ctx context.Context, script string, stdin []byte, want string) error {
	got, err := p.run(ctx, script, stdin)
	if err != nil {
		return err
	}
	return expect(script, got, want+" EXITED 0")
}

func (p *player) command(ctx context.Context) error {
	out, complaint, code := p.word(), p.word(), p.random.Int32N(100)
	result, err := p.ShellExec(ctx, &eipv1.ShellExecParams{Request: harness.Sh(fmt.Sprintf("printf %s; printf %s >&2; exit %d", out, complaint, code))})
	if err != nil {
		return err
	}
	return errors.Join(
		expect("stdout", string(result.GetOutput().GetStdout().GetPreview()), out),
		expect("stderr", string(result.GetOutput().GetStderr().GetPreview()), complaint),
		expect("exit code", result.GetStatus().GetExitCode(), code),
	)
}

// appendOnce has a side effect, which a retry after a cut must neither lose nor repeat.
func (p *player) appendOnce(ctx context.Context) error {
	word := p.word()
	p.journal += word + "\n"
	p.pending = &eipv1.ShellExecParams{Context: &eipv1.CallContext{OperationId: word}, Request: harness.Sh("echo " + word + " >> journal; sleep 0.1")}
	return p.settleJournal(ctx)
}

func (p *player) settleJournal(ctx context.Context) (err error) {
	if p.pending == nil {
		return nil
	}
	if waitErr := until(ctx, func() bool {
		_, err = p.ShellExec(ctx, p.pending)
		return wire.TypeOf(err) != eipv1.ErrorType_OPERATION_IN_PROGRESS
	}); waitErr != nil || err != nil {
		return errors.Join(waitErr, err)
	}
	p.pending = nil
	journal, _ := os.ReadFile(p.path("journal"))
	return expect("the journal", string(journal), p.journal)
}

func (p *player) spooledOutput(ctx context.Context) error {
	last := p.random.IntN(200_000)
	result, err := p.ShellExec(ctx, &eipv1.ShellExecParams{Request: client.Argv("seq", strconv.Itoa(last))})
	if err != nil {
		return err
	}
	var got []byte
	stdout := result.GetOutput().GetStdout()
	for uint64(len(got)) < stdout.GetRetainedBytes() {
		page, err := p.OutputRead(ctx, &eipv1.OutputReadParams{Reference: stdout.GetReference(), StartOffset: uint64(len(got))})
		if err != nil {
			return err
		}
		got = append(got, page.GetData()...)
	}
	_, err = p.OutputRelease(ctx, &eipv1.OutputReleaseParams{Reference: stdout.GetReference()})
	return errors.Join(err, expect("the output", digest(got), digest(numbers(last))))
}

func (p *player) pipe(ctx context.Context) error {
	data := p.noise()
	return p.expectRun(ctx, "cat", data, string(data))
}

func (p *player) terminal(ctx context.Context) error {
	keys, keyboard := io.Pipe()
	defer keyboard.Close()
	request, word, rows := harness.Sh(`read typed; echo "$typed" $(stty size)`), p.word(), 1+p.random.Uint32N(200)
	request.Terminal = &eipv1.Terminal{Rows: 24, Columns: 80}
	var screen strings.Builder
	process, err := p.Start(ctx, request, client.Streams{Stdin: keys, Stdout: &screen})
	if err != nil {
		return err
	}
	resizeErr := process.Resize(ctx, &eipv1.Terminal{Rows: rows, Columns: 99})
	go func() { _, _ = io.WriteString(keyboard, word+"\r") }()
	if _, err := process.Wait(); err != nil || resizeErr != nil {
		return errors.Join(resizeErr, err)
	}
	return expect("the screen", screen.String(), fmt.Sprintf("%s\r\n%[1]s %d 99\r\n", word, rows))
}

func (p *player) timeout(ctx context.Context) error {
	nap := harness.NewNap()
	request := harness.Sh(fmt.Sprintf("%s & %[1]s", nap))
	request.Limits = &eipv1.CommandLimits{WallTimeMs: new(1 + p.random.Uint64N(300))}
	result, err := p.ShellExec(ctx, &eipv1.ShellExecParams{Request: request})
	if err != nil {
		return err
	}
	return errors.Join(expect("the phase", result.GetStatus().GetPhase(), eipv1.Phase_TIMED_OUT), expect("survivors", nap.Count(), 0))
}

func (p *player) limit(ctx context.Context) error {
	script, limits, want := "true", &eipv1.CommandLimits{ProcessCount: new(uint64(8)), MemoryBytes: new(uint64(16 << 20))}, eipv1.Limit_UNSPECIFIED
	switch p.random.IntN(3) {
	case 0:
		script, want = "for i in 1 2 3 4 5 6 7 8 9; do sleep 600 & done; wait", eipv1.Limit_PROCESS_COUNT
	case 1:
		// An undo stops every command for a moment, which can cut a read short.
		script, want = "dd if=/dev/zero of=/dev/null bs=32M count=1 iflag=fullblock; sleep 600", eipv1.Limit_MEMORY
	}
	request := harness.Sh(script)
	request.Limits = limits
	result, err := p.ShellExec(ctx, &eipv1.ShellExecParams{Request: request})
	if err != nil {
		return err
	}
	return expect(script, result.GetStatus().GetLimit(), want)
}

func (p *player) checkCanary(ctx context.Context) error {
	found, err := p.ProcessInspect(ctx, &eipv1.ProcessInspectParams{Handle: p.canaryHandle})
	if err != nil {
		return err
	}
	return expect("the canary", found.GetProcess().GetStatus().GetPhase(), eipv1.Phase_RUNNING)
}

func (p *player) edit(ctx context.Context) error {
	path, old, changed := p.path(p.word()), p.word(), p.word()
	defer os.Remove(path)
	if _, err := p.FileWriteText(ctx, &eipv1.FileWriteTextParams{Path: path, Mode: eipv1.WriteMode_CREATE, Text: "a\n" + old + "\n"}); err != nil {
		return err
	}
	if _, err := p.FilePatchText(ctx, &eipv1.FilePatchTextParams{Path: path, Patch: fmt.Sprintf("@@ -1,2 +1,2 @@\n a\n-%s\n+%s\n", old, changed)}); err != nil {
		return err
	}
	read, err := p.FileReadText(ctx, &eipv1.FileReadTextParams{Path: path, LineLimit: 10, MaxLineLength: 100})
	if err != nil {
		return err
	}
	found, err := p.FileSearch(ctx, &eipv1.FileSearchParams{Root: path, Query: changed, Mode: eipv1.SearchMode_LITERAL, MaxLineLength: 100})
	if err != nil {
		return err
	}
	return errors.Join(expect("the text", read.GetText(), "a\n"+changed+"\n"), expect("matches", len(found.GetMatches()), 1))
}

// transfer replaces one file again and again. Whatever cut the last try short, the file must be whole.
func (p *player) transfer(ctx context.Context) error {
	path, data := p.path("blob"), p.noise()
	if found, err := os.ReadFile(path); err == nil && !slices.Contains(p.versions, digest(found)) {
		return fmt.Errorf("%w: %s is no version that was sent", errWrong, path)
	}
	p.versions = append(p.versions, digest(data))
	if _, err := p.Upload(ctx, bytes.NewReader(data), &eipv1.FileOpenWriterParams{Path: path, Mode: eipv1.WriteMode_UPSERT}); err != nil {
		return err
	}
	p.versions = []string{digest(data)}
	var got bytes.Buffer
	if _, err := p.Download(ctx, &got, &eipv1.FileOpenReaderParams{Path: path}); err != nil {
		return err
	}
	stored, _ := os.ReadFile(path)
	return errors.Join(expect("the file", digest(stored), digest(data)), expect("the download", digest(got.Bytes()), digest(data)))
}

func (p *player) tree(ctx context.Context) error {
	source, remote, back := filepath.Join(p.local, "source"), p.path(p.word()), filepath.Join(p.local, "back")
	defer func() { _, _, _ = os.RemoveAll(source), os.RemoveAll(remote), os.RemoveAll(back) }()
	files := map[string][]byte{"a": p.noise(), "d/b": p.noise(), "d/empty": nil}
	err := os.MkdirAll(source+"/d", 0o755)
	for name, data := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(source, name), data, 0o644))
	}
	if err == nil {
		err = p.CopyIn(ctx, source, remote, nil)
	}
	if err == nil {
		err = p.CopyOut(ctx, remote, back, nil)
	}
	if err != nil {
		return err
	}
	for name, data := range files {
		got, readErr := os.ReadFile(filepath.Join(back, name))
		err = errors.Join(err, expect(name+" is missing", errors.Is(readErr, fs.ErrNotExist), false), expect(name, digest(got), digest(data)))
	}
	return err
}

func (p *player) watch(ctx context.Context) error {
	directory := p.path(p.word())
	defer os.RemoveAll(directory)
	if err := os.Mkdir(directory, 0o755); err != nil {
		return err
	}
	watcher, err := p.Watch(ctx, &eipv1.WatchOpenParams{Path: directory})
	if err != nil {
		return err
	}
	defer watcher.Close()
	if err := os.Mkdir(directory+"/new", 0o755); err != nil {
		return err
	}
	event, err := watcher.Next()
	if err != nil {
		return err
	}
	return expect("the event", event.GetPath(), directory+"/new")
}

func (p *player) secret() string { return "secret-of-" + filepath.Base(p.home) }

func (p *player) policy() *eipv1.EgressPolicy {
	allowed := &eipv1.AllowedDestinations{Hosts: []string{"plain.test", "bound.test"}}
	return &eipv1.EgressPolicy{
		Destinations: &eipv1.EgressDestinations{Mode: &eipv1.EgressDestinations_Allowlist{Allowlist: allowed}},
		Secrets:      []*eipv1.EgressSecret{{Env: "TOK", Value: p.secret(), InjectHosts: []string{"bound.test"}}},
	}
}

// network goes through the gateway, or in a Session without one, through a forwarded port.
func (p *player) network(ctx context.Context) error {
	data, word := p.noise(), p.word()
	if !p.controlled {
		return p.forward(ctx, data)
	}
	script := `curl -fsS --data-binary @- http://plain.test/sum
		curl -fsS -H "Authorization: $TOK" https://bound.test/hello/` + word + `
		curl -s http://no.test/hello/; echo $?`
	if err := p.expectRun(ctx, script, data, digest(data)+"  -\nhello\n6\n"); p.hasLostGateway() {
		return p.replaceOffline(ctx)
	} else if err != nil {
		return err
	}
	p.findGateway()
	return expect("what the origin got", strings.Join(world.HeardOf(word), "\n"), "bound.test/hello/"+word+" "+p.secret())
}

func (p *player) forward(ctx context.Context, data []byte) error {
	conn, err := p.DialPort(ctx, 80)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if _, err := fmt.Fprintf(conn, "POST /sum HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s", len(data), data); err != nil {
		return err
	}
	answer, err := io.ReadAll(conn)
	if err != nil {
		return err
	}
	_, body, _ := strings.Cut(string(answer), "\r\n\r\n")
	return expect("the origin's sum", body, digest(data)+"  -\n")
}

// A dawdler does something before it takes its first bytes.
type dawdler struct {
	first func() error
	taken []byte
}

func (d *dawdler) Write(p []byte) (int, error) {
	d.taken = append(d.taken, p...)
	return len(p), d.first()
}

// readWith has a dawdler read more than the buffers on the way can hold, from a file or a command.
func (p *player) readWith(ctx context.Context, first func() error) (err error) {
	reader := &dawdler{first: sync.OnceValue(first)}
	data := bytes.Repeat([]byte(p.word()+"\n"), 900_000)
	if p.random.IntN(2) == 0 {
		word, _, _ := bytes.Cut(data, []byte("\n"))
		_, err = p.Run(ctx, harness.Sh(fmt.Sprintf("yes %s | head -c %d", word, len(data))), client.Streams{Stdout: reader})
	} else if err = os.WriteFile(p.path("large"), data, 0o644); err == nil {
		defer os.Remove(p.path("large"))
		_, err = p.Download(ctx, reader, &eipv1.FileOpenReaderParams{Path: p.path("large")})
	}
	if err != nil {
		return err
	}
	return expect("all was read", bytes.Equal(reader.taken, data), true)
}

func (p *player) stalledReader(ctx context.Context) error {
	stall := time.Duration(p.random.Int64N(int64(3 * time.Second)))
	return p.readWith(ctx, func() error {
		time.Sleep(stall)
		return nil
	})
}

func (p *player) readerThatLeaves(ctx context.Context) error {
	left := errors.New("the reader has left")
	switch err := p.readWith(ctx, func() error { return left }); {
	case errors.Is(err, left):
		return nil
	case err == nil:
		return fmt.Errorf("%w: the reader's error was lost", errWrong)
	default:
		return err
	}
}

// reopen closes a Session that has a stray process and an open upload.
func (p *player) reopen(ctx context.Context) error {
	if p.oldest {
		return p.checkCanary(ctx)
	}
	if err := p.expectRun(ctx, fmt.Sprintf("setsid -f %s >/dev/null 2>&1", p.canary), nil, ""); err != nil {
		return err
	}
	if _, err := p.FileOpenWriter(ctx, &eipv1.FileOpenWriterParams{Path: p.path("blob"), Mode: eipv1.WriteMode_UPSERT}); err != nil {
		return err
	}
	if err := p.closeWithin(ctx); err != nil {
		return err
	}
	return p.open(ctx)
}
