package sandbox

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

// An answeringDriver can be asked, and makes nothing.
type answeringDriver struct {
	Driver
	name             string
	refusal, failure error
	place            Place
}

func (d answeringDriver) Name() string { return d.name }

func (d answeringDriver) Abilities(context.Context, Spec) (Abilities, error) {
	return Abilities{}, d.refusal
}

func (d answeringDriver) Find(context.Context, string) (Place, error) { return d.place, d.failure }

type namedPlace struct{ Place }

func (namedPlace) Record() Record { return Record{Name: "box"} }

func TestTheChoiceOfADriverAndItsReason(t *testing.T) {
	down := &UnavailableError{Cause: errors.New("it is down")}
	for name, c := range map[string]struct {
		spec          Spec
		preferred     string
		first, second error
		want, refusal string
	}{
		"the first that can run": {want: "driver: first, since it can run here"},
		"else the next":          {first: down, want: "driver: second, since the first driver cannot run: it is down"},
		"none":                   {first: down, second: down, refusal: "the second driver cannot run: it is down"},
		"a refusal stands":       {first: errors.New("not so"), refusal: "not so"},
		"the settings":           {preferred: "second", want: "driver: second, since you prefer it"},
		"no other stands in":     {preferred: "second", second: down, refusal: "it is down"},
		"the flag":               {spec: Spec{Driver: "first"}, preferred: "second", want: "driver: first, since it was asked for"},
		"the host image":         {spec: Spec{Image: HostImage}, preferred: "second", want: "driver: first, since the image is this machine"},
	} {
		t.Run(name, func(t *testing.T) {
			drivers := []Driver{answeringDriver{name: "first", refusal: c.first}, answeringDriver{name: "second", refusal: c.second}}
			plan, err := NewManager(Options{Drivers: drivers, Preferred: c.preferred, PreferredFor: "you prefer it"}).Plan(t.Context(), c.spec, nil)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			facts := plan.Facts()
			require.Equal(t, c.want, facts[len(facts)-1].String())
		})
	}
}

func TestANameIsTakenOnEveryDriverThatAnswers(t *testing.T) {
	checkFree := func(second answeringDriver, driver string) error {
		second.name = "second"
		return NewManager(Options{Drivers: []Driver{answeringDriver{name: "first", failure: ErrNotFound}, second}}).CheckFree(t.Context(), "box", driver)
	}
	require.ErrorContains(t, checkFree(answeringDriver{place: namedPlace{}}, "first"), "exists")
	silent := answeringDriver{failure: errors.New("it is down")}
	require.NoError(t, checkFree(silent, "first"))
	require.ErrorContains(t, checkFree(silent, "second"), "it is down")
}
