package trail

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
)

const (
	sessionPrefix = "session-"
	// shortSession is how much of an ID the table shows.
	shortSession = 8
	// pageRows are aligned together, so that a log of any size takes little memory.
	pageRows = 4096
)

// PrintTable prints the records that f keeps, under a heading.
func PrintTable(out io.Writer, log io.Reader, f *Filter) (Skipped, error) {
	buffered := bufio.NewWriter(out)
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	// The target comes last: it is the widest, and the one that a Host words.
	_, _ = io.WriteString(table, "TIME\tPRINCIPAL\tSESSION\tPROFILE\tACTION\tRESULT\tOUTCOME\tTARGET\n") // held until Flush
	rows := 0
	skipped, err := Read(log, func(r Record, _ []byte) error {
		if !f.Keeps(r) {
			return nil
		}
		session := strings.TrimPrefix(r.Session, sessionPrefix)
		cells := []string{
			r.Time.UTC().Format("2006-01-02T15:04:05Z"), r.who(), session[:min(len(session), shortSession)],
			r.Profile, r.Action, r.verdict(), r.Outcome, r.Target,
		}
		for i, cell := range cells {
			cells[i] = cmp.Or(escape(cell), "-")
		}
		_, err := fmt.Fprintln(table, strings.Join(cells, "\t"))
		if rows++; err == nil && rows%pageRows == 0 {
			err = table.Flush()
		}
		return err
	})
	return skipped, cmp.Or(err, table.Flush(), buffered.Flush())
}

func (r Record) who() string {
	if behalf := strings.Trim(r.User+"/"+r.Task, "/"); behalf != "" {
		return r.Principal + " for " + behalf
	}
	return r.Principal
}

func (r Record) verdict() string {
	if r.Approver != "" {
		return r.Result + " by " + r.Approver
	}
	return r.Result
}

// escape spells out, as Go would, all that could drive a terminal or reorder its text.
func escape(text string) string {
	quoted := strconv.Quote(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// PrintJSON prints the lines of the records that f keeps, with any fields that this program does not know.
func PrintJSON(out io.Writer, log io.Reader, f *Filter) (Skipped, error) {
	buffered := bufio.NewWriter(out)
	skipped, err := Read(log, func(r Record, line []byte) error {
		if !f.Keeps(r) {
			return nil
		}
		_, err := buffered.Write(append(escapeJSON(line), '\n'))
		return err
	})
	return skipped, cmp.Or(err, buffered.Flush())
}

// escapeJSON rewrites valid JSON to mean the same in printable characters.
func escapeJSON(line []byte) (safe []byte) {
	for _, r := range string(line) {
		switch {
		case unicode.IsPrint(r):
			safe = append(safe, string(r)...)
		case r < ' ': // white space, since no string may hold it raw
			safe = append(safe, ' ')
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				safe = fmt.Appendf(safe, `\u%04x`, unit)
			}
		}
	}
	return safe
}
