package metrics

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const namePrefix = "a13n_envd_"

// An exposition gathers series by metric, as Prometheus's text format wants them.
type exposition struct {
	families map[string]*family
	escaper  *strings.Replacer
}

type family struct {
	help   string
	series []string
}

func newExposition() scope {
	return scope{to: &exposition{
		families: map[string]*family{},
		escaper:  strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`),
	}}
}

// text sorts the metrics by name. Those that end in _total are counters.
func (e *exposition) text() []byte {
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(e.families)) {
		f, kind := e.families[name], "gauge"
		if strings.HasSuffix(name, "_total") {
			kind = "counter"
		}
		slices.Sort(f.series)
		text = fmt.Appendf(text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n%s", name, f.help, kind, strings.Join(f.series, ""))
	}
	return text
}

// A scope adds series that share the start of a name, and some labels. It skips a nil value.
type scope struct {
	to     *exposition
	prefix string
	labels []string
}

func (s scope) under(prefix string) scope {
	s.prefix += prefix + "_"
	return s
}

func (s scope) with(label, value string) scope {
	s.labels = append(slices.Clip(s.labels), label+`="`+s.to.escaper.Replace(value)+`"`)
	return s
}

func (s scope) integer(name string, value *uint64, help string) {
	if value != nil {
		s.add(name, strconv.FormatUint(*value, 10), help)
	}
}

func (s scope) real(name string, value *float64, help string) {
	if value != nil {
		s.add(name, strconv.FormatFloat(*value, 'f', -1, 64), help)
	}
}

// seconds adds value in seconds. perSecond is how many of its units make a second.
func (s scope) seconds(name string, value *uint64, perSecond float64, help string) {
	if value != nil {
		s.real(name, new(float64(*value)/perSecond), help)
	}
}

func (s scope) flag(name string, value bool, help string) {
	if value {
		s.add(name, "1", help)
	} else {
		s.add(name, "0", help)
	}
}

func (s scope) add(name, value, help string) {
	name = namePrefix + s.prefix + name
	f := s.to.families[name]
	if f == nil {
		f = &family{help: help}
		s.to.families[name] = f
	}
	if len(s.labels) > 0 {
		name += "{" + strings.Join(s.labels, ",") + "}"
	}
	f.series = append(f.series, name+" "+value+"\n")
}
