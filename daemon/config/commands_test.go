package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPublicVariablesAreNames(t *testing.T) {
	names, err := variableNames().parse(input{text: " GOFLAGS,no_color LANGUAGE"})
	assert.NoError(t, err)
	assert.Equal(t, []string{"GOFLAGS", "no_color", "LANGUAGE"}, names)

	for text, want := range map[string]string{"A,B=1": "item 2: the name cannot be empty, nor contain =", "A13N_ENVD_NAME": "are reserved"} {
		_, err := variableNames().parse(input{text: text})
		assert.ErrorContains(t, err, want)
	}
}
