package appserver

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"net/http"
	"strings"
	"sync"

	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	apiPrefix = "/api/"
	indexName = "index.html"
)

type server struct {
	manager *sandbox.Manager
	page    fs.FS
	routes  *http.ServeMux

	token string
	// codes are exchanged for the token.
	codes     tickets[struct{}]
	downloads tickets[pathParams]

	// life ends at close, which waits for the requests that share serving, and then for working.
	life    context.Context
	end     context.CancelFunc
	serving sync.RWMutex
	working sync.WaitGroup

	links    links
	setups   setups
	listings listings
}

func newServer(ctx context.Context, manager *sandbox.Manager, page fs.FS) *server {
	s := &server{manager: manager, page: page, routes: http.NewServeMux(), token: rand.Text()}
	s.life, s.end = context.WithCancel(ctx)
	// page/src/api.ts has their types for the page.
	for name, handler := range map[string]http.HandlerFunc{
		"hello":   call(s.hello),
		"list":    call(s.list),
		"glances": call(s.glances),

		"choices":      call(s.choices),
		"folders":      call(s.folders),
		"plan":         call(s.plan),
		"setup/start":  call(s.startSetup),
		"setup":        call(s.setup),
		"setup/cancel": call(s.cancelSetup),

		"sandbox":     callOn(s, s.describe),
		"pulse":       callIn(s, s.pulse),
		"checkpoints": callOn(s, s.checkpoints),
		"start":       callOn(s, s.start),
		"stop":        callOn(s, s.stop),
		"checkpoint":  callOn(s, s.checkpoint),
		"rollback":    callOn(s, s.rollback),
		"fork":        callOn(s, s.fork),
		"reset":       callOn(s, s.reset),
		"delete":      callOn(s, s.delete),

		"steps/record": callIn(s, s.recordStep),
		"steps":        callIn(s, s.steps),
		"step":         callIn(s, s.step),
		"undo":         callOn(s, s.undo),

		"changes":  callIn(s, s.changes),
		"diff":     callIn(s, s.diff),
		"apply":    callIn(s, s.apply),
		"revert":   callIn(s, s.revert),
		"attempts": callOn(s, s.attempts),
		"assess":   callOn(s, s.assess),

		"decisions": callIn(s, s.decisions),
		"answer":    callIn(s, s.answer),
		"amend":     callOn(s, s.amend),

		"browse":   callIn(s, s.browse),
		"read":     callIn(s, s.read),
		"download": callIn(s, s.offerDownload),
		"upload":   s.upload,
	} {
		s.routes.Handle("POST "+apiPrefix+name, s.withToken(handler))
	}
	s.routes.Handle("GET "+apiPrefix+"terminal", s.withToken(s.terminal))
	s.routes.HandleFunc("POST "+apiPrefix+"enter/{code}", s.enter)
	s.routes.HandleFunc("GET /download/{ticket}", s.download)
	s.routes.HandleFunc("GET /", s.servePage)
	return s
}

// close cancels what is being set up, and returns once nothing is left half done.
func (s *server) close() {
	s.end()
	s.serving.Lock()
	defer s.serving.Unlock()
	s.working.Wait()
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.serving.RLock()
	defer s.serving.RUnlock()
	setHeaders(w.Header())
	if err := checkSource(r); err != nil {
		refuse(w, http.StatusForbidden, err)
		return
	}
	s.routes.ServeHTTP(w, r)
}

func (s *server) withToken(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !s.hasToken(r) {
			refuse(w, http.StatusUnauthorized, errors.New("the token is missing or wrong: open the address that a13n-sandbox ui has printed"))
			return
		}
		next(w, r)
	}
}

// servePage gives the address of every view the same document, which has nothing of the user's.
func (s *server) servePage(w http.ResponseWriter, r *http.Request) {
	name := indexName
	if strings.HasPrefix(r.URL.Path, "/assets/") {
		name = r.URL.Path[1:]
	}
	http.ServeFileFS(w, r, s.page, name)
}

// hello lets the page try a token.
func (*server) hello(context.Context, none) (none, error) { return none{}, nil }
