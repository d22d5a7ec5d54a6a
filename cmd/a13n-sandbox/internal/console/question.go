package console

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// An Approver has a sandbox's questions about hosts.
type Approver interface {
	// Watch reports those that wait, oldest first, after each change and until ctx ends.
	Watch(ctx context.Context, report func([]*eipv1.Question))
	Answer(ctx context.Context, question *eipv1.Question, answer sandbox.Answer) error
}

// HostOf spells what a question is about, with nothing that could pass for another name.
func HostOf(question *eipv1.Question) string {
	host := strings.Trim(strconv.QuoteToASCII(question.GetHost().GetHost()), `"`)
	if port := question.GetHost().GetPort(); port != 0 {
		return net.JoinHostPort(host, fmt.Sprint(port))
	}
	return host
}

// label starts the window's title, which goes on telling of a question after a key has removed the notice.
func (c *console) label() string {
	if len(c.waiting) > 0 {
		return fmt.Sprintf("[%s: %s answers %s]", c.Sandbox, QuestionKeys, HostOf(c.waiting[0]))
	}
	return "[" + c.Sandbox + "]"
}

func (c *console) waitingNotice() string {
	if len(c.waiting) == 0 {
		return ""
	}
	// The keys come first, since a long name is cut at the edge of the screen.
	notice := fmt.Sprintf("%s answers: may it reach %s?", QuestionKeys, HostOf(c.waiting[0]))
	if len(c.waiting) > 1 {
		notice += fmt.Sprintf(" (and %d more)", len(c.waiting)-1)
	}
	return notice
}

// noteWaiting leaves an open question as it is: an answer must be to the one that the user has read.
func (c *console) noteWaiting(waiting []*eipv1.Question) {
	hasNew := slices.ContainsFunc(waiting, func(q *eipv1.Question) bool {
		return !slices.ContainsFunc(c.waiting, func(known *eipv1.Question) bool { return known.GetId() == q.GetId() })
	})
	wasShown := c.notice != "" && c.notice == c.waitingNotice()
	if c.waiting = waiting; hasNew || wasShown {
		c.setNotice(c.waitingNotice())
	}
	if hasNew {
		c.put([]byte("\a"))
	}
	if label := c.label(); label != c.screen.Label {
		c.screen.Label = label
		c.put(c.screen.Retitle())
	}
}

func (c *console) openQuestion() {
	if len(c.waiting) == 0 {
		c.setNotice("no host waits for an answer")
		return
	}
	c.asking = c.waiting[0]
	c.put(c.screen.StepAside())
	c.drawQuestion()
}

func (c *console) drawQuestion() {
	text := fmt.Sprintf("a13n-sandbox: a program in %q wants to reach\n\n    %s\n\n", c.Sandbox, HostOf(c.asking))
	if reason := c.asking.GetHost().GetReason(); reason != "" {
		text += fmt.Sprintf("It says: %.200q\n\n", reason)
	}
	text += "  o    once, and for the next minute\n  a    always, in this sandbox\n  n    no\n  Esc  decide later\n\n"
	text += "An answer covers every port of that host.\nWithout one it is denied at " + c.asking.GetDeadline().AsTime().Local().Format(time.TimeOnly) + ". "
	c.put([]byte("\x1b[2J\x1b[H" + strings.ReplaceAll(exit.Printable(text), "\n", "\r\n")))
}

// answer goes back to the program's screen even if more questions wait, so that a key pressed twice answers only one.
func (c *console) answer(ctx context.Context, in input) {
	question := c.asking
	answer, isAnswer := map[rune]sandbox.Answer{'o': sandbox.AnswerOnce, 'a': sandbox.AnswerAlways, 'n': sandbox.AnswerNo}[in.letter]
	switch {
	case in.letter == esc, in.control && in.letter == 'c':
		c.closeQuestion()
		c.setNotice(c.waitingNotice())
	case isAnswer && !in.control:
		c.closeQuestion()
		if err := c.Approver.Answer(ctx, question, answer); err != nil {
			c.setNotice(err.Error())
		} else {
			c.setNotice(c.waitingNotice()) // until Watch reports that the question has gone
		}
	}
}

func (c *console) closeQuestion() {
	if c.asking != nil {
		c.asking = nil
		c.put(c.screen.Resume())
	}
}
