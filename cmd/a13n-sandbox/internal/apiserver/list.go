package apiserver

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	"a13n-sandbox/cmd/internal/fleet"
	"a13n-sandbox/proto/usertext"
)

const (
	maxPage     = 1000
	defaultPage = 100
)

// listed is a sandbox's row in a list.
type listed struct {
	identity
	StartedAt  time.Time         `json:"startedAt"`
	EndAt      time.Time         `json:"endAt"`
	DiskSizeMB int               `json:"diskSizeMB"`
	State      string            `json:"state"`
	Metadata   map[string]string `json:"metadata"`
	Retention  *int64            `json:"pausedRetentionSeconds"`
	// ExpiresAt is nil unless it is paused.
	ExpiresAt *time.Time `json:"expiresAt"`
}

func (s *server) rowOf(m *fleet.Member) listed {
	l := m.Lease()
	row := listed{identity: s.identityOf(m), StartedAt: l.Started, EndAt: m.Deadline(), State: "running", Metadata: l.Metadata}
	if l.IsPaused() {
		row.State, row.EndAt, row.ExpiresAt = "paused", l.Paused, new(m.Deadline())
	}
	if l.Retention != nil {
		row.Retention = new(int64(l.Retention.Seconds()))
	}
	return row
}

type lifecycle struct {
	AutoResume bool   `json:"autoResume"`
	OnTimeout  string `json:"onTimeout"`
}

type detail struct {
	listed
	AccessToken string         `json:"envdAccessToken"`
	Domain      string         `json:"domain"`
	Internet    bool           `json:"allowInternetAccess"`
	Network     networkRequest `json:"network"`
	Lifecycle   lifecycle      `json:"lifecycle"`
	PauseMode   string         `json:"pauseMode,omitempty"`
}

func (x *exchange) describe(m *fleet.Member) error {
	l := m.Lease()
	d := detail{
		listed: x.rowOf(m), AccessToken: l.AccessToken, Domain: x.domain, Internet: !l.Network.DeniesAll(),
		Network: describeNetwork(l.Terms), Lifecycle: lifecycle{l.AutoResume, "kill"},
	}
	if l.AutoPause {
		d.Lifecycle.OnTimeout = "pause"
	}
	if l.Cold {
		d.PauseMode = "filesystem"
	} else if l.IsPaused() {
		d.PauseMode = "full"
	}
	connect.Reply(x.w, http.StatusOK, d)
	return nil
}

// A filter keeps the rows that pass all of its fields. An empty one passes any.
type filter struct {
	states       []string
	metadata     map[string]string
	template     string
	startedAfter time.Time
}

func parseFilter(query url.Values) (f filter, err error) {
	f = filter{states: usertext.Split(strings.Join(query["state"], ",")), template: query.Get("template"), metadata: map[string]string{}}
	if slices.ContainsFunc(f.states, func(state string) bool { return state != "running" && state != "paused" }) {
		return f, fleet.Refusal("a state is running or paused")
	}
	if after := query.Get("startedAfter"); after != "" {
		if f.startedAfter, err = time.Parse(time.RFC3339, after); err != nil {
			return f, fleet.Refusal("startedAfter is a time such as 2030-01-31T18:00:00Z")
		}
	}
	pairs, err := url.ParseQuery(query.Get("metadata"))
	if err != nil {
		return f, fleet.Refusal("metadata is KEY=VALUE pairs, joined by & and percent-encoded")
	}
	// The SDKs encode each key and value once more.
	again := func(text string) string {
		if plain, err := url.PathUnescape(text); err == nil {
			return plain
		}
		return text
	}
	for key := range pairs {
		f.metadata[again(key)] = again(pairs.Get(key))
	}
	return f, nil
}

func (f filter) keeps(row listed) bool {
	for key, wanted := range f.metadata {
		if value, has := row.Metadata[key]; !has || value != wanted {
			return false
		}
	}
	return (f.states == nil || slices.Contains(f.states, row.State)) && cmp.Or(f.template, row.TemplateID) == row.TemplateID && !row.StartedAt.Before(f.startedAfter)
}

func (x *exchange) rows() (rows []listed, _ error) {
	f, err := parseFilter(x.r.URL.Query())
	if err != nil {
		return nil, err
	}
	for _, m := range x.fleet.List(x.r.Context(), x.owner) {
		if row := x.rowOf(m); f.keeps(row) {
			if err := x.memory.Take(2 * sizeOfPairs(row.Metadata)); err != nil {
				return nil, err
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// listRunning is the older route, which has no pages.
func (x *exchange) listRunning() error {
	rows, err := x.rows()
	if err != nil {
		return err
	}
	rows = slices.DeleteFunc(rows, func(row listed) bool { return row.ExpiresAt != nil })
	slices.SortFunc(rows, func(a, b listed) int { return b.StartedAt.Compare(a.StartedAt) })
	connect.Reply(x.w, http.StatusOK, rows)
	return nil
}

func (x *exchange) list() error {
	rows, err := x.rows()
	if err != nil {
		return err
	}
	return replyPage(x, rows, func(row listed) string { return placeOf(row.StartedAt, row.SandboxID) })
}

// placeOf sorts by time. It is a page's token too, so a row that goes meanwhile shifts no other.
func placeOf(made time.Time, id string) string { return fmt.Sprintf("%020d%s", made.UnixNano(), id) }

// replyPage has the latest first, unless the request says otherwise.
func replyPage[Row listed | snapshotRow | templateRow | buildRow](x *exchange, rows []Row, place func(Row) string) (err error) {
	query, limit, direction := x.r.URL.Query(), defaultPage, -1
	if query.Has("limit") {
		if limit, err = strconv.Atoi(query.Get("limit")); err != nil || limit < 1 || limit > maxPage {
			return fleet.Refusal("limit is from 1 to %d", maxPage)
		}
	}
	if order := query.Get("order"); order == "asc" {
		direction = 1
	} else if order != "" && order != "desc" {
		return fleet.Refusal("order is asc or desc")
	}
	if after := query.Get("nextToken"); after != "" {
		rows = slices.DeleteFunc(rows, func(row Row) bool { return direction*cmp.Compare(place(row), after) <= 0 })
	}
	slices.SortFunc(rows, func(a, b Row) int { return direction * cmp.Compare(place(a), place(b)) })
	if len(rows) > limit {
		rows = rows[:limit]
		x.w.Header().Set("X-Next-Token", place(rows[limit-1]))
	}
	connect.Reply(x.w, http.StatusOK, rows)
	return nil
}
