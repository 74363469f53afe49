package trace

import (
	"strconv"
	"strings"
)

// Tensor is the type and shape of the tensor that a request was made for. It is
// stored as the Label of an Alloc or OOM event, in the form that String gives.
type Tensor struct {
	// DType is PyTorch's name for the type of an element, such as "bfloat16".
	DType string
	// Shape is empty for a scalar.
	Shape []int64
}

// String returns text such as "float32[11656, 32000]".
func (t Tensor) String() string {
	text := append([]byte(t.DType), '[')
	for i, length := range t.Shape {
		if i > 0 {
			text = append(text, ", "...)
		}
		text = strconv.AppendInt(text, length, 10)
	}
	return string(append(text, ']'))
}

// Tensor returns the tensor that an allocation or a failed request was for, if
// the trace records it. Scan with [FieldID] and [FieldLabel].
func (e *Event) Tensor() (Tensor, bool) {
	// With a negative ID, the label is the source's own id.
	if e.Kind != Alloc && e.Kind != OOM && e.Kind != StartBlock || e.ID < 0 {
		return Tensor{}, false
	}
	dtype, rest, _ := strings.Cut(e.Label, "[")
	lengths, closed := strings.CutSuffix(rest, "]")
	if !closed || dtype == "" || strings.Trim(dtype, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
		return Tensor{}, false
	}
	// A label shares its memory with all those of its batch, which a caller should not keep alive.
	tensor := Tensor{DType: strings.Clone(dtype), Shape: []int64{}}
	if lengths == "" {
		return tensor, true
	}
	for digits := range strings.SplitSeq(lengths, ",") {
		length, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 64)
		if err != nil || length < 0 {
			return Tensor{}, false
		}
		tensor.Shape = append(tensor.Shape, length)
	}
	return tensor, true
}
