// Package whole keeps all that an analysis found behind the small result that a release promises.
// Package words reads the whole, and so does the result's JSON.
package whole

import (
	"bytes"
	"encoding/json"
)

// Holder is embedded in a result under an unexported alias, and so exports nothing but its MarshalJSON.
type Holder[T any] struct{ whole *T }

// MarshalJSON encodes the whole.
func (h Holder[T]) MarshalJSON() ([]byte, error) { return JSON(h.whole) }

//nolint:unused // the linter misses calls through a generic interface
func (h *Holder[T]) holder() *Holder[T] { return h }

// Result is a pointer to a struct that embeds a [Holder].
type Result[T any] interface{ holder() *Holder[T] }

// Behind puts the whole behind a result, and returns that result.
func Behind[T any, R Result[T]](result R, whole *T) R {
	result.holder().whole = whole
	return result
}

// Of returns what is behind a result.
func Of[T any](result Result[T]) *T { return result.holder().whole }

// JSON is [json.Marshal] that leaves the escaping of HTML to the caller's encoder.
func JSON(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return text.Bytes(), err
}
