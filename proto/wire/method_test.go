package wire

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestMethodTableIsConsistent(t *testing.T) {
	require.NotEmpty(t, Methods())
	previous := ""
	for _, m := range Methods() {
		name := m.GetName()
		assert.Less(t, previous, name, "names are sorted and unique")
		previous = name
		assert.Same(t, m, MethodOf(m.NewParams()), "%s shares its params type", name)
		assert.NotZero(t, m.GetScope(), name)

		inLedger := m.GetLedger() != eipv1.LedgerClass_UNSPECIFIED
		leavesEvidence := m.GetLedger() == eipv1.LedgerClass_EVIDENCE
		assert.Equal(t, inLedger, m.Schema.Input().Fields().ByName("context") != nil, "context of %s", name)
		assert.Equal(t, leavesEvidence || name == "receipt.get", m.Schema.Output().Fields().ByName("receipt") != nil, "receipt of %s", name)
		assert.False(t, inLedger && m.GetScope() == eipv1.Scope_DEVICE, "%s has no Session to hold its record", name)
		assert.False(t, m.GetStartsCommand() && !leavesEvidence, "a retry of %s would start a second command", name)
	}
	assert.Equal(t, "/eip.v1.DeviceService/Initialize", MethodOf(new(eipv1.InitializeParams)).Path)
	assert.Nil(t, MethodOf(new(eipv1.Error)))
}

func TestSchemaStaysWithinWhatTheCodecAssumes(t *testing.T) {
	checked := 0
	check := func(name protoreflect.FullName, s *shape) {
		checked++
		assert.Less(t, len(s.members), 64, name)
		for i, mb := range s.members {
			assert.True(t, i == 0 || s.members[i-1].name < mb.name, "%s has %s twice", name, mb.name)
		}
	}
	protoregistry.GlobalFiles.RangeFilesByPackage("eip.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Messages().Len() {
			message := file.Messages().Get(i)
			for _, d := range dialects() {
				s := shapeOf(message, d)
				check(message.FullName(), s)
				for _, variant := range s.variants {
					check(message.FullName(), variant)
				}
				if message.Oneofs().Len() > 0 {
					assert.Len(t, s.variants, message.Fields().Len(), "%s must be a union and nothing else", message.FullName())
				}
			}
		}
		return true
	})
	require.NotZero(t, checked)
}

func TestLookupMethod(t *testing.T) {
	for _, c := range []struct {
		dialect Dialect
		name    string
		want    eipv1.ErrorType_Enum
	}{
		{early01, "shell.exec", eipv1.ErrorType_UNSPECIFIED},
		{eip04, "session.detach", eipv1.ErrorType_UNSPECIFIED},
		{eip03, "session.detach", eipv1.ErrorType_METHOD_NOT_FOUND},
		{eip03, "Shell.Exec", eipv1.ErrorType_METHOD_NOT_FOUND},
		{eip03, "file.commit", eipv1.ErrorType_METHOD_NOT_FOUND},
		{late01, "device.metrics", eipv1.ErrorType_METHOD_NOT_FOUND},
		{early01, "file.commit", eipv1.ErrorType_UNSUPPORTED},
		{eip03, "computer.click", eipv1.ErrorType_UNSUPPORTED},
	} {
		m, err := LookupMethod(c.dialect, c.name)
		assert.Equal(t, c.want, TypeOf(err), c.name)
		assert.Equal(t, err == nil, m != nil && m.GetName() == c.name, c.name)
	}
}

func TestUnlistedMethodsAreServedButNotAdvertised(t *testing.T) {
	unlisted := &Method{MethodRules: &eipv1.MethodRules{Unlisted: true}}
	assert.True(t, unlisted.In(eip04))
	assert.False(t, unlisted.ListedIn(eip04))
	assert.True(t, unlisted.ListedIn(Newest))
	extension := &Method{MethodRules: &eipv1.MethodRules{Extension: true}}
	assert.False(t, extension.In(eip04))
	assert.True(t, extension.ListedIn(Newest))
}

func TestNegotiate(t *testing.T) {
	for _, c := range []struct {
		offered      []string
		release      string
		pinned, want Dialect
	}{
		{want: eip04},
		{offered: []string{"0.2"}, pinned: early01, want: eip02},
		{offered: []string{"0.1", "0.3", "0.2", "9"}, want: eip03},
		{offered: []string{"0.1"}, release: "0.0.33", want: early01},
		{offered: []string{"0.1"}, release: "0.0.40", want: late01},
		{offered: []string{"0.1"}, release: "0.2.0rc1", want: late01},
		{offered: []string{"0.1"}, release: "nightly", want: early01},
		{offered: []string{"0.1"}, release: "0.2.0", pinned: early01, want: early01},
		{offered: []string{"0.1"}, release: "0.0.33", pinned: late01, want: late01},
	} {
		d, err := Negotiate(&eipv1.InitializeParams{SupportedProtocolVersions: c.offered, Client: &eipv1.Software{Version: c.release}}, c.pinned.Version)
		require.NoError(t, err)
		assert.Equal(t, c.want, d, "%+v", c)
		assert.Equal(t, c.offered == nil, d.HasOwnerEpochs())
	}
	_, err := Negotiate(&eipv1.InitializeParams{SupportedProtocolVersions: []string{"0.10"}}, eipv1.Version_UNSPECIFIED)
	assert.Equal(t, eipv1.ErrorType_PROTOCOL_INCOMPATIBLE, TypeOf(err))
	require.ErrorContains(t, err, "0.3, 0.2, 0.1")
}
