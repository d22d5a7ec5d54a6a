package drivertest

import (
	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
)

func otherAccountsShareTheSandbox(u user) {
	u.onEachNetwork(u.image, func(u user, spec sandbox.Spec) {
		t := u.t
		s := u.create(spec, nil)
		as := func(account, script string) string {
			t.Helper()
			connection := u.connect(s, sandbox.Use{Commands: true, User: account})
			defer connection.Close()
			printed, err := output(t.Context(), connection.Session, "/bin/sh", "-ec", script)
			require.NoError(t, err)
			return printed
		}
		const namespaces = "readlink /proc/self/ns/net; readlink /proc/self/ns/pid; cat /tmp/file"
		shared := u.sh(s, "echo shared >/tmp/file; "+namespaces)
		require.Equal(t, "0\n"+shared, as("root", "id -u; "+namespaces))

		refused := "ghost"
		if u.subject.HasOnlyRoot {
			refused = "app"
		} else {
			require.Equal(t, "1000 /home/app\n"+shared, as("app", "echo $(id -u) $HOME; test ! -w /etc; "+namespaces))
			require.Equal(t, "4100:4200\n", as("4100:4200", "echo $(id -u):$(id -g)"))
		}
		_, err := s.Connect(t.Context(), sandbox.Use{User: refused})
		require.ErrorContains(t, err, refused)
	})
}
