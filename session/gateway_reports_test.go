package session

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"a13n-sandbox/egress"
	"a13n-sandbox/egress/gatewaypb"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/internal/link"
)

// The kinds of a link's packets.
const (
	callPacket = iota
	noticePacket
)

func packetOf(t testing.TB, kind byte, id uint64, m proto.Message) []byte {
	body, err := proto.Marshal(m)
	require.NoError(t, err)
	name, order := proto.MessageName(m), binary.LittleEndian
	head := order.AppendUint16(append(order.AppendUint32(nil, uint32(len(body))), kind, 0), uint16(len(name)))
	return slices.Concat(order.AppendUint64(order.AppendUint64(head, id), 0), []byte(name), body)
}

// hear has the daemon read bytes from a gateway, to their end. It returns how many decisions it recorded.
// Nobody answers a question, so it returns only if the link's end withdraws each.
func hear(t *testing.T, sent []byte) (recorded int32) {
	var decided, asking atomic.Int32
	shared := &gateways{log: zap.NewNop(), service: new(egress.Service), steps: new(stepper)}
	reports := shared.newReports("session", Witnesses{
		Decided: func(_ string, d *eipv1.EgressDecision) error {
			decided.Add(1)
			assert.False(t, strings.ContainsFunc(d.GetHost()+d.GetRule()+d.GetRequest(), unicode.IsControl))
			assert.Empty(t, d.GetApprover())
			assert.Empty(t, d.ProtoReflect().GetUnknown())
			assert.WithinDuration(t, time.Now(), d.GetTime().AsTime(), time.Hour)
			return nil
		},
		Ask: func(ctx context.Context, _ string, question *eipv1.HostQuestion, _ time.Duration) (string, error) {
			defer asking.Add(-1)
			assert.LessOrEqual(t, asking.Add(1), int32(maxGatewayQuestions))
			assert.Regexp(t, `^[a-z0-9_.-]+$`, question.GetHost())
			<-ctx.Done()
			return "", errors.New("withdrawn")
		},
	})
	ours, theirs, err := link.Pair()
	require.NoError(t, err)
	defer theirs.Close()
	l, err := link.New(ours, link.Limits{MessageBytes: maxGatewayMessage, Calls: maxGatewayCalls})
	require.NoError(t, err)
	served := make(chan struct{})
	go func() {
		defer close(served)
		_ = reports.serve(l) // most inputs break the link
		l.Wait()
	}()
	_, _ = theirs.Write(sent)
	require.NoError(t, unix.Shutdown(int(theirs.Fd()), unix.SHUT_WR))
	_, _ = io.Copy(io.Discard, theirs)
	<-served
	return decided.Load()
}

func soundDecision() *eipv1.EgressDecision {
	return &eipv1.EgressDecision{Protocol: eipv1.EgressProtocol_TCP, Host: "ok.test", Port: 443, Allowed: true, Rule: "ok.test"}
}

func TestOnlyASoundDecisionOfAGatewayIsRecorded(t *testing.T) {
	require.EqualValues(t, 1, hear(t, packetOf(t, callPacket, 1, soundDecision())))
	for name, spoil := range map[string]func(*eipv1.EgressDecision){
		"no protocol":         func(d *eipv1.EgressDecision) { d.Protocol = 99 },
		"no port":             func(d *eipv1.EgressDecision) { d.Port = 1 << 16 },
		"a control character": func(d *eipv1.EgressDecision) { d.Host = "ok.test\n" },
		"a long text":         func(d *eipv1.EgressDecision) { d.Rule = strings.Repeat("x", maxGatewayMessage/2) },
		"a long message":      func(d *eipv1.EgressDecision) { d.Request = strings.Repeat("x", maxGatewayMessage) },
		"a made-up approver":  func(d *eipv1.EgressDecision) { d.Approver = "ann" },
	} {
		d := soundDecision()
		spoil(d)
		assert.Zero(t, hear(t, packetOf(t, callPacket, 1, d)), name)
	}
}

func FuzzWhatAGatewaySends(f *testing.F) {
	question := &gatewaypb.Question{Question: &eipv1.HostQuestion{Host: "OK.test", Port: 443}, PatienceNs: int64(time.Hour)}
	for _, m := range []proto.Message{soundDecision(), question, &gatewaypb.Sending{Host: "ok.test"}, new(gatewaypb.ReadResolverFiles), new(gatewaypb.Setup)} {
		f.Add(packetOf(f, callPacket, 1, m))
		f.Add(packetOf(f, noticePacket, 0, m))
	}
	var flood []byte
	for id := range uint64(2 * maxGatewayQuestions) {
		flood = append(flood, packetOf(f, callPacket, id, question)...)
	}
	f.Add(flood)
	f.Fuzz(func(t *testing.T, sent []byte) { hear(t, sent) })
}
