// Package guest serves what E2B's SDKs ask of one running sandbox: its commands, terminals, files and watches.
package guest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	"a13n-sandbox/cmd/internal/fleet"
	"a13n-sandbox/cmd/internal/quota"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// Version is that of E2B's own daemon whose features are served. The SDKs refuse by themselves what a later one added.
const Version = "0.5.7"

const (
	rootUser = "root"
	// maxUserBytes has room for USER:GROUP. The names that calls have used are kept.
	maxUserBytes = 65
)

// A Guest lasts as long as its connection. It is safe for concurrent use.
type Guest struct {
	id       string
	link     *fleet.Link
	defaults fleet.Defaults

	mu        sync.Mutex
	processes map[uint32]*process
	watchers  map[string]*watcher
}

// New returns the Guest of the sandbox with that ID.
func New(id string, link *fleet.Link, defaults fleet.Defaults) *Guest {
	return &Guest{id: id, link: link, defaults: defaults, processes: map[uint32]*process{}, watchers: map[string]*watcher{}}
}

// A call is one request, and the account that it is made as.
type call struct {
	*Guest
	w       http.ResponseWriter
	r       *http.Request
	user    string
	session *client.Session
	// memory is charged for whatever grows with the request or its answer.
	memory *quota.Claim
	// target is a path or a program, for the audit log.
	target string
}

func routeOf(r *http.Request) func(*call) error {
	switch r.Method + " " + r.URL.Path {
	case "GET /files", "HEAD /files":
		return (*call).download
	case "POST /files":
		return (*call).upload
	case "GET /envs":
		return (*call).listVariables
	case "POST /process.Process/Start":
		return streaming((*call).start)
	case "POST /process.Process/Connect":
		return streaming((*call).join)
	case "POST /process.Process/List":
		return unary((*call).listProcesses)
	case "POST /process.Process/Update":
		return unary((*call).resize)
	case "POST /process.Process/SendInput":
		return unary((*call).sendInput)
	case "POST /process.Process/StreamInput":
		return streaming((*call).streamInput)
	case "POST /process.Process/SendSignal":
		return unary((*call).signal)
	case "POST /process.Process/CloseStdin":
		return unary((*call).closeStdin)
	case "POST /filesystem.Filesystem/Stat":
		return unary((*call).stat)
	case "POST /filesystem.Filesystem/MakeDir":
		return unary((*call).makeDirectory)
	case "POST /filesystem.Filesystem/Move":
		return unary((*call).move)
	case "POST /filesystem.Filesystem/ListDir":
		return unary((*call).listDirectory)
	case "POST /filesystem.Filesystem/Remove":
		return unary((*call).remove)
	case "POST /filesystem.Filesystem/WatchDir":
		return streaming((*call).watch)
	case "POST /filesystem.Filesystem/CreateWatcher":
		return unary((*call).createWatcher)
	case "POST /filesystem.Filesystem/GetWatcherEvents":
		return unary((*call).drainWatcher)
	case "POST /filesystem.Filesystem/RemoveWatcher":
		return unary((*call).removeWatcher)
	default:
		return nil
	}
}

// HasRoute reports whether r is a request that a Guest serves.
func HasRoute(r *http.Request) bool { return routeOf(r) != nil }

// ErrGone means that the sandbox ended or was paused during a call. If nothing has been sent, the caller answers.
var ErrGone = errors.New("the sandbox has gone")

// Serve answers r, unless it returns ErrGone. It also returns what the call acted on, and how it failed.
func (g *Guest) Serve(w http.ResponseWriter, r *http.Request, memory *quota.Claim) (target string, _ error) {
	c := &call{Guest: g, w: w, r: r, memory: memory}
	serve := routeOf(r)
	if serve == nil {
		return "", c.refuse(connect.Errorf(connect.Unimplemented, "a sandbox of this server has no route %s %.128q", r.Method, r.URL.Path))
	}
	named, _, _ := r.BasicAuth()
	if err := c.become(cmp.Or(r.URL.Query().Get("username"), named, g.defaults.User)); err != nil {
		return "", c.refuse(err)
	}
	err := serve(c)
	return c.target, err
}

func (c *call) ctx() context.Context { return c.r.Context() }

func (c *call) become(user string) (err error) {
	if len(user) <= maxUserBytes {
		c.user = strings.Clone(user) // or it would keep all of the request's first line
		c.session, err = c.link.As(c.ctx(), c.user)
	}
	if len(user) > maxUserBytes || wire.TypeOf(err) == eipv1.ErrorType_NOT_FOUND_OR_DENIED {
		return connect.Errorf(connect.Unauthenticated, "invalid username: the sandbox has no account %.64q", user)
	}
	return err
}

// failure words err for the client, or returns nil if the sandbox has gone.
func (c *call) failure(err error) *connect.Error {
	if own, ok := errors.AsType[*connect.Error](err); ok {
		return own
	} else if quota.IsFull(err) {
		return &connect.Error{Code: connect.ResourceExhausted, Message: err.Error()}
	} else if c.link.Context.Err() != nil || errors.Is(err, client.ErrDisconnected) || wire.TypeOf(err) == eipv1.ErrorType_NOT_INITIALIZED {
		return nil
	}
	code := map[eipv1.ErrorType_Enum]connect.Code{
		eipv1.ErrorType_NOT_FOUND_OR_DENIED: connect.NotFound, eipv1.ErrorType_DENIED: connect.PermissionDenied,
		eipv1.ErrorType_INVALID_PARAMS: connect.InvalidArgument, eipv1.ErrorType_COMMAND_START_FAILED: connect.InvalidArgument,
		eipv1.ErrorType_UNSUPPORTED: connect.InvalidArgument, eipv1.ErrorType_CONFLICT: connect.FailedPrecondition,
		eipv1.ErrorType_BUSY: connect.ResourceExhausted, eipv1.ErrorType_QUOTA_EXCEEDED: connect.ResourceExhausted,
		eipv1.ErrorType_TIMEOUT: connect.DeadlineExceeded,
	}[wire.TypeOf(err)]
	if code == "" {
		return &connect.Error{Code: connect.Internal, Message: err.Error()}
	}
	return &connect.Error{Code: code, Message: wire.AsError(err).GetMessage()}
}

// refuse answers with err, in the form that the route's kind of client reads.
func (c *call) refuse(err error) error {
	failure := c.failure(err)
	switch {
	case failure == nil:
		return ErrGone
	case c.r.Header.Get("Content-Type") == "application/connect+json":
		connect.NewStream[connect.Empty](c.w).End(failure)
	case c.r.URL.Path == "/files":
		c.refuseTransfer(failure)
	default:
		connect.Reply(c.w, failure.Code.Status(), failure)
	}
	return failure
}

func unary[Request, Response any](handle func(*call, *Request) (Response, error)) func(*call) error {
	return func(c *call) error {
		request, err := connect.ReadUnary[Request](c.r, c.memory)
		if err != nil {
			return c.refuse(err)
		}
		response, err := handle(c, request)
		if err != nil {
			return c.refuse(err)
		}
		connect.Reply(c.w, http.StatusOK, response)
		return nil
	}
}

// streaming hands over the request's first message.
func streaming[Request, Event any](handle func(*call, *Request, *connect.Stream[Event]) error) func(*call) error {
	return func(c *call) error {
		stream := connect.NewStream[Event](c.w)
		request, err := connect.ReadFrame[Request](c.r.Body, c.memory)
		if errors.Is(err, io.EOF) {
			err = connect.Errorf(connect.InvalidArgument, "the request has no message")
		} else if err == nil {
			err = handle(c, request, stream)
		}
		if err == nil {
			stream.End(nil)
			return nil
		}
		failure := c.failure(err)
		if failure == nil {
			return ErrGone
		}
		stream.End(failure)
		return failure
	}
}

// finishReading lets the HTTP server notice a client that leaves, which it does only after the body's end.
func (c *call) finishReading() { _, _ = c.r.Body.Read(make([]byte, 1)) }

// resolve returns the absolute path that a request means. A relative one starts in the account's home, and an empty one is where commands start.
func (c *call) resolve(name string) (string, error) {
	if name == "" {
		name = c.defaults.Directory
	}
	if own := c.session.Descriptor().GetWorkingDirectory(); name == "" && own != sandbox.Workspace {
		return own, nil
	} else if path.IsAbs(name) {
		return path.Clean(name), nil
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = name[1:]
	}
	home, err := c.link.Home(c.ctx(), c.user, c.session)
	return path.Join("/", home, name), err
}
