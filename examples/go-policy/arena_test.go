package main

import (
	"testing"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/policies/policytest"
)

func TestArenaConforms(t *testing.T) {
	for _, text := range []string{"arena", "arena:alignment=64KiB,arena_size=2MiB"} {
		policy, err := policies.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(text, func(t *testing.T) { policytest.Run(t, policy) })
	}
}
