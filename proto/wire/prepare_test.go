package wire

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestPreparingReachesEveryKindOfField(t *testing.T) {
	done := prepared{}
	for _, method := range Methods() {
		done.add(method.params.New())
		done.add(method.result.New())
	}
	assert.Contains(t, done, proto.MessageName(new(eipv1.Software)), "in a plain field")
	assert.Contains(t, done, proto.MessageName(new(eipv1.ArgvCommand)), "in a union")
	assert.Contains(t, done, proto.MessageName(new(eipv1.Grant)), "in a list")
}
