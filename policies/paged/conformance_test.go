package paged_test

import (
	"testing"

	"github.com/allocsim/allocsim/policies"
	_ "github.com/allocsim/allocsim/policies/paged"
	"github.com/allocsim/allocsim/policies/policytest"
)

func TestConformance(t *testing.T) {
	for _, text := range []string{"paged", "paged:slack=0", "paged:slack=1,alignment=4096"} {
		spec, err := policies.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(text, func(t *testing.T) { policytest.Run(t, spec) })
	}
}
