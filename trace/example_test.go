package trace_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/allocsim/allocsim/trace"
)

func Example() {
	builder := trace.NewBuilder()
	for _, event := range []trace.Event{{Kind: trace.Alloc, ID: 1, Size: 3073}, {Kind: trace.Free, ID: 1}} {
		if err := builder.Add(event); err != nil {
			log.Fatal(err)
		}
	}
	built, err := builder.Finish()
	if err != nil {
		log.Fatal(err)
	}
	var file bytes.Buffer
	if err := trace.Write(context.Background(), &file, built); err != nil {
		log.Fatal(err)
	}

	t, err := trace.Open("example.arrow", bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil {
		log.Fatal(err)
	}
	err = t.Scan(context.Background(), trace.FieldSize, func(_ int64, events []trace.Event) error {
		for _, event := range events {
			fmt.Println(event.Kind, event.Size)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// alloc 3073
	// free 3073
}
