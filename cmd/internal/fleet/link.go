package fleet

import (
	"context"
	"slices"
	"sync"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A Link is a connection to a Member. A restart of the sandbox gives it another.
type Link struct {
	*sandbox.Connection
	// Context ends when the connection does.
	Context context.Context

	// users has each account that As has found.
	users sync.Map
	// homes has, by account, those that Home has found.
	homes sync.Map
}

func linkOver(connection *sandbox.Connection) *Link {
	lasting, cancel := context.WithCancel(context.Background())
	go func() {
		<-connection.Lost
		cancel()
		connection.Close()
	}()
	return &Link{Connection: connection, Context: lasting}
}

// As returns the Session of an account, by name or number. Empty is the sandbox's own.
func (l *Link) As(ctx context.Context, user string) (*client.Session, error) {
	if user == "" {
		return l.Session, nil
	}
	session, err := l.AsUser(ctx, user)
	if err == nil {
		l.users.Store(user, nil)
	}
	return session, err
}

// Home returns that of an account, whose Session As has given.
func (l *Link) Home(ctx context.Context, user string, session *client.Session) (string, error) {
	if home, isKnown := l.homes.Load(user); isKnown {
		return home.(string), nil
	}
	used, err := session.ProcessUsage(ctx, new(eipv1.ProcessUsageParams))
	if err == nil {
		l.homes.Store(user, used.GetHome())
	}
	return used.GetHome(), err
}

// CloseIfEnded has the next Connect open another Session if a command has ended this one, by killing its worker.
func (l *Link) CloseIfEnded() {
	if _, err := l.Session.EnvironmentReadiness(l.Context, new(eipv1.EnvironmentReadinessParams)); wire.TypeOf(err) == eipv1.ErrorType_NOT_INITIALIZED {
		l.Close()
		<-l.Context.Done()
	}
}

// Sessions returns the sandbox's own, root's, and those of the accounts that this Link has used.
func (l *Link) Sessions(ctx context.Context) []*client.Session {
	sessions := []*client.Session{l.Session}
	l.users.Store("root", nil)
	for user := range l.users.Range {
		// An account may have been removed since.
		if session, err := l.AsUser(ctx, user.(string)); err == nil && !slices.ContainsFunc(sessions, func(other *client.Session) bool {
			return other.Descriptor().GetSessionId() == session.Descriptor().GetSessionId()
		}) {
			sessions = append(sessions, session)
		}
	}
	return sessions
}
