// Package appserver is the face in a browser: it serves the page in ./page, and the calls that the page makes.
// It has no rule of its own. Each call is one of the Manager's, a task's or a review's, with its result as JSON.
package appserver

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/child"
	"a13n-sandbox/cmd/internal/sandbox"
)

//go:embed all:built
var built embed.FS

const help = `Show your sandboxes in a browser: what each exposes, its terminal, its steps, its changes
and its network. It serves a page on this machine's loopback, opens it, and runs until Ctrl-C.
Sandboxes, shells and agents run on afterwards.

The address that it prints has a token, which lasts until the command ends. Whoever has it can
do all that you can. To use the page from another machine, forward its port with ssh -L.`

// NewCommand returns ui.
func NewCommand() *cobra.Command {
	var (
		address string
		noOpen  bool
	)
	cmd := &cobra.Command{
		Use:               "ui [flags]",
		Short:             "Show sandboxes, their terminals and their steps in a browser",
		Long:              help,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return serve(cmd, address, !noOpen) },
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:0", "serve at this `ADDRESS:PORT` of the loopback, where port 0 is any that is free")
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "only print the address")
	return cmd
}

func serve(cmd *cobra.Command, address string, opens bool) error {
	page, _ := fs.Sub(built, "built/page") // the name is valid
	if _, err := fs.Stat(page, indexName); err != nil {
		return errors.New("this a13n-sandbox was built without its page, which takes Node.js 20.19 or later and npm: install those and run make install again, or use a package")
	}
	manager, err := drivers.Open()
	if err != nil {
		return err
	}
	listener, err := listen(address, publishedPorts(cmd.Context(), manager))
	if err != nil {
		return err
	}
	defer listener.Close()
	signals, ctx := run.CatchSignals(cmd.Context())
	defer signals.Close()
	s := newServer(ctx, manager, page)
	defer s.close()

	url := "http://" + listener.Addr().String() + "/"
	if _, err := fmt.Fprintf(cmd.OutOrStdout(), "%s#token=%s\n", url, s.token); err != nil {
		return err
	}
	cmd.PrintErrln("a13n-sandbox: the page is at that address until Ctrl-C. Keep it to yourself: it can do all that you can")
	if opens {
		go openBrowser(url + "#code=" + s.codes.issue(struct{}{}))
	}
	web := &http.Server{Handler: s, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return s.life }}
	defer web.Close()
	defer context.AfterFunc(ctx, func() { _ = web.Close() })() // Serve tells what matters
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// publishedPorts returns the names of the sandboxes, by the ports of this machine that lead to them.
func publishedPorts(ctx context.Context, manager *sandbox.Manager) map[int]string {
	all, _ := manager.List(ctx) // the page tells of a driver that does not answer
	published := map[int]string{}
	for _, box := range all {
		ports, _ := box.OpenPorts() // a sandbox has none that cannot be read
		for _, p := range ports.Published {
			published[int(p.Address.Port())] = box.Name
		}
	}
	return published
}

// listen takes no published port, even of a sandbox that has stopped. To a browser, its pages would be the same site as ours.
func listen(text string, published map[int]string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		return nil, fmt.Errorf("--listen takes ADDRESS:PORT: %w", err)
	} else if !isLoopback(host) {
		return nil, fmt.Errorf("--listen takes an address of the loopback, such as 127.0.0.1:7700: on %q others could read the token. To reach the page from another machine, use ssh -L", text)
	}
	listener, err := net.Listen("tcp", text)
	if err != nil {
		return nil, err
	}
	name, isPublished := published[listener.Addr().(*net.TCPAddr).Port]
	if !isPublished {
		return listener, nil
	}
	defer listener.Close()
	if port != "0" {
		return nil, fmt.Errorf("the sandbox %q has published the port %s, and a page of its own there could get the token: choose another", name, port)
	}
	return listen(text, published)
}

// openBrowser takes an address that has no token, since every account can read a program's arguments.
func openBrowser(url string) {
	opener := cmp.Or(os.Getenv("BROWSER"), map[string]string{"darwin": "open"}[runtime.GOOS], "xdg-open")
	cmd := exec.Command(opener, url)
	if runtime.GOOS == "windows" {
		cmd = exec.Command("rundll32", "url.dll,FileProtocolHandler", url)
	}
	child.Detach(cmd) // Ctrl-C must not close the browser
	if err := cmd.Run(); err != nil {
		exit.Complain(fmt.Errorf("open that address yourself, since no browser started: %w", err))
	}
}
