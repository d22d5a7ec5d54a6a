package wire

import (
	"encoding/hex"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func encodeFrame(f Frame) []byte { return append(f.AppendHeader(nil), f.Payload...) }

func unhex(t *testing.T, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(text)
	require.NoError(t, err)
	return data
}

func TestFramesMatchPublishedVectors(t *testing.T) {
	directory := os.Getenv("EIP_VECTORS_DIR")
	if directory == "" {
		require.NotEqual(t, "true", os.Getenv("CI"), "CI must set EIP_VECTORS_DIR")
		t.Skip("EIP_VECTORS_DIR does not name the directory of EIP's data-frames.json")
	}
	text, err := os.ReadFile(filepath.Join(directory, "data-frames.json"))
	require.NoError(t, err)
	var vectors struct {
		Cases []struct {
			Kind, Handle string
			Offset       uint64
			Session      string `json:"session_id"`
			Payload      string `json:"payload_hex"`
			Status       string `json:"reset_status"`
			Frame        string `json:"frame_hex"`
		}
	}
	require.NoError(t, json.Unmarshal(text, &vectors))
	require.NotEmpty(t, vectors.Cases)

	kinds := map[string]FrameKind{
		"attach": FrameAttach, "attached": FrameAttached, "chunk": FrameChunk,
		"end": FrameEnd, "end_ack": FrameEndAck, "reset": FrameReset, "credit": FrameCredit,
	}
	statuses := map[string]ResetStatus{}
	for status := ResetProtocol; status <= ResetInternal; status++ {
		statuses[status.String()] = status
	}
	for _, c := range vectors.Cases {
		want := Frame{kinds[c.Kind], statuses[c.Status], c.Session, c.Handle, c.Offset, unhex(t, c.Payload)}
		got, err := ParseFrame(unhex(t, c.Frame))
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, c.Frame, hex.EncodeToString(encodeFrame(want)))
	}
}

func TestFrameLayout(t *testing.T) {
	want := Frame{Kind: FrameChunk, Session: "é", Handle: "h", Offset: math.MaxUint64 - 3, Payload: []byte("abc")}
	data := unhex(t, "45495044"+"01"+"03"+"0000"+"0002"+"0001"+"fffffffffffffffc"+"00000003"+"c3a9"+"68"+"616263")
	assert.Equal(t, data, encodeFrame(want))
	assert.Equal(t, len(data)-3, want.Overhead())
	got, err := ParseFrame(data)
	require.NoError(t, err)
	assert.Equal(t, want, got)

	for n := range data {
		_, err = ParseFrame(data[:n])
		require.Error(t, err, "cut to %d bytes", n)
	}
	_, err = ParseFrame(append(data, 0))
	require.ErrorContains(t, err, "lengths")
	data[4] = 2
	_, err = ParseFrame(data)
	require.ErrorContains(t, err, "profile 1")
}

func TestMalformedFrames(t *testing.T) {
	for _, c := range []struct {
		frame Frame
		want  string
	}{
		{Frame{0, 0, "s", "h", 0, nil}, "kind"},
		{Frame{FrameCredit + 1, 0, "s", "h", 0, nil}, "kind"},
		{Frame{FrameReset, 0, "s", "h", 0, nil}, "status"},
		{Frame{FrameReset, ResetInternal + 1, "s", "h", 0, nil}, "status"},
		{Frame{FrameEnd, ResetLimit, "s", "h", 0, nil}, "status"},
		{Frame{FrameEnd, 0, "", "h", 0, nil}, "non-empty UTF-8"},
		{Frame{FrameEnd, 0, "s", "", 0, nil}, "non-empty UTF-8"},
		{Frame{FrameEnd, 0, "\xff", "h", 0, nil}, "non-empty UTF-8"},
		{Frame{FrameEnd, 0, "s", "\xff", 0, nil}, "non-empty UTF-8"},
		{Frame{FrameChunk, 0, "s", "h", 0, nil}, "payload"},
		{Frame{FrameEnd, 0, "s", "h", 0, []byte{1}}, "payload"},
		{Frame{FrameAttach, 0, "s", "h", 1, nil}, "offset 0"},
		{Frame{FrameAttached, 0, "s", "h", 1, nil}, "offset 0"},
		{Frame{FrameChunk, 0, "s", "h", math.MaxUint64, []byte{1}}, "64 bits"},
	} {
		_, err := ParseFrame(encodeFrame(c.frame))
		assert.ErrorContains(t, err, c.want, "%+v", c.frame)
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(encodeFrame(Frame{FrameChunk, 0, "s", "h", 1, []byte{1}}))
	f.Add(encodeFrame(Frame{FrameReset, ResetLimit, "s", "h", 1, nil}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if frame, err := ParseFrame(data); err == nil {
			require.Equal(t, data, encodeFrame(frame))
		}
	})
}

func TestWindowOpensOnlyForTheEndOfAChunk(t *testing.T) {
	var w Window
	assert.True(t, w.Drained())
	for i := range uint64(8) {
		require.False(t, w.Full())
		assert.Equal(t, 10*i, w.Send(10))
	}
	for _, offset := range []uint64{0, 15, 90} {
		assert.False(t, w.Credit(offset))
		assert.True(t, w.Full())
	}
	assert.True(t, w.Credit(20))
	assert.False(t, w.Credit(20), "already credited")
	assert.False(t, w.Credit(10), "freed by the later credit")
	w.Send(1)
	assert.False(t, w.Full())
	w.Send(1)
	assert.True(t, w.Full())
	assert.False(t, w.Drained())
	assert.True(t, w.Credit(82))
	assert.True(t, w.Drained())
	assert.Equal(t, uint64(82), w.Offset())
}
