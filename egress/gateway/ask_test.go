package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A posed question is as an approver sees it.
type posed struct {
	*eipv1.HostQuestion
	ctx    context.Context
	answer chan bool
}

func (s daemonOf) Ask(ctx context.Context, question *eipv1.HostQuestion, patience time.Duration) (string, error) {
	q := posed{question, ctx, make(chan bool, 1)}
	s.questions <- q
	select {
	case yes := <-q.answer:
		if !yes {
			return "ann", errors.New("refused")
		}
		return "ann", nil
	case <-time.After(patience):
		return "", errors.New("not approved in time")
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func newAsking(t *testing.T) (*world, *session, *eipv1.EgressRules) {
	w, rules := newWorld(t), &eipv1.EgressRules{AskMs: uint64(patience.Milliseconds()), UnaskedHosts: []string{"*.telemetry.test"}}
	w.serveTCP(":7", echo)
	return w, w.openRuled(allow(originIP), rules), rules
}

// knock connects, and speaks so that a refusal need not wait for that.
func (s *session) knock(host string) net.Conn {
	conn := s.connect("tcp", host+":7")
	_, _ = conn.Write([]byte{0})
	return conn
}

func requirePassed(t *testing.T, knocked net.Conn) {
	t.Helper()
	_, err := knocked.Read(make([]byte, 1))
	require.NoError(t, err)
}

func (s *session) awaitHeld(host string, count int) {
	require.Eventually(s, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.asking.open[host] != nil && s.asking.open[host].held == count
	}, patience, time.Millisecond)
}

func TestConnectionsShareAQuestionAndNothingLeavesBeforeTheYes(t *testing.T) {
	w, s, rules := newAsking(t)
	first, second := s.knock("ok.test"), s.knock("ok.test")
	s.awaitHeld("ok.test", 2)
	_, err := s.resolver().LookupTXT(t.Context(), "ok.test.")
	require.Error(t, err)
	_, err = roundTrip(s.connect("udp", "ok.test:7"), "ping")
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	require.Empty(t, w.asked())

	q := <-s.questions
	require.Equal(t, "ok.test:7", fmt.Sprint(q.Host, ":", q.Port))
	q.answer <- true
	for _, conn := range []net.Conn{first, second, s.knock("ok.test")} {
		requirePassed(t, conn)
	}
	require.Empty(t, s.questions)
	require.Contains(t, s.decisions(), "TCP ok.test:7 true approved once (ann)\n")

	s.mu.Lock()
	clear(s.asking.answers) // as after yesTime
	s.mu.Unlock()
	s.setRules(rules)
	requireEcho(t, first)
	later := s.knock("ok.test")
	(<-s.questions).answer <- false
	requireCut(t, later)
	s.requireReset("ok.test:7", "\x00")
	require.Empty(t, s.questions, "the no is remembered")
	require.Contains(t, s.decisions(), "TCP ok.test:7 false refused (ann)\n")

	rules.DeniedHosts = []string{"ok.test"}
	s.setRules(rules)
	requireCut(t, first)
}

func TestAnUpdateSettlesWhatWaits(t *testing.T) {
	_, s, rules := newAsking(t)
	allowed, denied := s.knock("ok.test"), s.knock("other.test")
	questions := []posed{<-s.questions, <-s.questions}
	rules.DeniedHosts = []string{"other.test"}
	s.update(&eipv1.EgressUpdateParams{Destinations: allow("ok.test"), ExtraRules: rules})
	requirePassed(t, allowed)
	requireCut(t, denied)
	for _, q := range questions {
		require.Error(t, q.ctx.Err(), "it is withdrawn")
	}
}

func TestWhatIsNeverAskedAboutOrOpened(t *testing.T) {
	w, s, _ := newAsking(t)
	for _, name := range []string{"a.telemetry.test", "host.sandbox.internal", "printer.local", "intranet", "a_b.test"} {
		_, err := s.lookup("udp", name)
		require.ErrorContains(t, err, "no such host")
	}
	s.requireReset(privateIP+":7", "\x00")
	require.Empty(t, s.questions)
	for name, address := range map[string]string{"private.test": privateIP, "loop.test": "127.0.0.1", "neighbour.test": neighbourIP} {
		w.point(name, address)
		conn := s.knock(name)
		(<-s.questions).answer <- true
		requireCut(t, conn)
	}
}

func TestWaitingUsesUpNeitherTheUserNorTheConnections(t *testing.T) {
	_, s, _ := newAsking(t)
	for i := range maxOpenQuestions {
		host := fmt.Sprint("h", i, ".test")
		for range maxHeld {
			s.knock(host)
		}
		s.awaitHeld(host, maxHeld)
	}
	s.requireReset("h0.test:7", "\x00")
	s.requireReset("other.test:7", "\x00")
	requirePassed(t, s.knock(originIP))
	require.Eventually(t, func() bool { return len(s.questions) == maxOpenQuestions }, patience, time.Millisecond)

	for i := range maxDeclined {
		(<-s.questions).answer <- false
		if i >= maxOpenQuestions-1 {
			require.Eventually(t, func() bool {
				s.mu.Lock()
				defer s.mu.Unlock()
				return len(s.asking.open) == 0
			}, patience, time.Millisecond)
			if i < maxDeclined-1 {
				s.knock(fmt.Sprint("more", i, ".test"))
			}
		}
	}
	s.requireReset("other.test:7", "\x00")
	require.Empty(t, s.questions)
	require.Contains(t, s.decisions(), "too many questions")
}

func TestAHostCanAskAfterALapseAndBeyondRequestRules(t *testing.T) {
	w, rules := newWorld(t), requests("GET /a")
	w.serveWeb(sayHello)
	rules.AskMs = 200
	s := w.openRuled(allow(), rules)
	for range 2 {
		fetch(t, s.client(false), "http://other.test/").requireRefusal(t, http.StatusForbidden, "not approved in time")
	}
	fetch(t, s.client(false), "http://ok.test/b").requireRefusal(t, http.StatusForbidden, "no request rule")
	<-s.questions
	require.Empty(t, s.questions, "the lapse is remembered")

	for _, host := range []string{"other.test", "ok.test"} {
		go func() {
			q := <-s.questions
			q.answer <- q.Reason == "why"
		}()
		result, err := s.Ask(t.Context(), &eipv1.EgressAskParams{Question: &eipv1.HostQuestion{Host: host, Reason: "why"}, WaitMs: uint64(patience.Milliseconds())})
		require.NoError(t, err)
		require.True(t, result.Approved, result.Reason)
		require.Equal(t, http.StatusOK, fetch(t, s.client(false), "http://"+host+"/b").StatusCode)
	}
}
