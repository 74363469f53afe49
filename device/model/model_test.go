package model_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/device/model"
)

const mib = 1 << 20

func TestPlacementAndCounting(t *testing.T) {
	d := model.New(200 * mib)
	alloc := func(size int64) uint64 {
		addr, err := d.Alloc(size)
		if err != nil {
			t.Fatal(err)
		}
		return addr
	}
	first, second, third := alloc(60*mib), alloc(64*mib), alloc(32*mib)
	if second != first-64*mib || third != second-32*mib {
		t.Errorf("ranges do not go downwards: %#x, %#x, %#x", first, second, third)
	}
	if small, next := alloc(13), alloc(907); small != first+60*mib || next != small+512 || d.Used() != 158*mib {
		t.Errorf("small requests are at %#x and %#x, with %d bytes used", small, next, d.Used())
	}
	if _, err := d.Alloc(43 * mib); !errors.Is(err, device.ErrOutOfMemory) {
		t.Errorf("got %v beyond the capacity", err)
	}
	if err := d.Free(second, 64*mib); err != nil || alloc(20*mib) != first-32*mib {
		t.Errorf("the top of the highest gap was not reused: %v", err)
	}
	if d.Free(second, 64*mib) == nil {
		t.Error("a double free was accepted")
	}
}

func TestAdoptedMemoryIsAvoided(t *testing.T) {
	probe, _ := model.New(0).Alloc(mib)
	d := model.New(0)
	d.Adopt(probe, 4*mib)
	if addr, _ := d.Alloc(mib); addr >= probe || d.Used() != 6*mib || d.Free(probe, 4*mib) != nil || d.Used() != 2*mib {
		t.Errorf("got %#x beside %#x, with %d bytes used", addr, probe, d.Used())
	}
}

func Example() {
	gpu := model.New(80 << 30)
	a, _ := gpu.Alloc(100)
	b, _ := gpu.Alloc(100)
	fmt.Println(b-a, gpu.Used())
	// Output: 512 2097152
}
