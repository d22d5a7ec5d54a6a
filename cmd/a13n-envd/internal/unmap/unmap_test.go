package unmap

import (
	"reflect"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
)

var variable = "as in the file"

func TestCodeIsUnmappedAndVariablesAreNot(t *testing.T) {
	isUnmapped := func(address uintptr) bool {
		return slices.ContainsFunc(readOnlySegments(), func(s segment) bool { return s.start <= address && address < s.start+s.size })
	}
	assert.True(t, isUnmapped(reflect.ValueOf(Later).Pointer()))
	assert.False(t, isUnmapped(uintptr(unsafe.Pointer(&variable))))

	variable = "changed"
	assert.NoError(t, unmap())
	assert.Equal(t, "changed", variable)
}
