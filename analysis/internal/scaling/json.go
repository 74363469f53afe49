package scaling

import "github.com/allocsim/allocsim/analysis/internal/whole"

// MarshalJSON gives the keys that 'allocsim scale --json' has for the prediction and its model.
func (p *Prediction) MarshalJSON() ([]byte, error) {
	// fields lacks this method, which would otherwise call itself.
	type fields Prediction
	var fits *bool
	if p.Budget != nil {
		fits = &p.Fits
	}
	return whole.JSON(struct {
		*fields
		Fits       *bool       `json:"fits"`
		Trial      *Trial      `json:"trial"`
		Parameters []Parameter `json:"parameters"`
	}{(*fields)(p), fits, p.Model.Trial, p.Model.Parameters})
}

// MarshalJSON gives the keys that --largest adds to 'allocsim scale --json'.
func (s *Search) MarshalJSON() ([]byte, error) {
	type allocator struct {
		Role   string `json:"role"`
		Policy string `json:"policy"`
		*Largest
	}
	var allocators []allocator
	for i, found := range []*Largest{&s.Current, s.Tuned, s.Paged} {
		if found != nil {
			allocators = append(allocators, allocator{[]string{"current", "tuned", "paged"}[i], found.Settings.Policy.String(), found})
		}
	}
	return whole.JSON(struct {
		Parameter  string      `json:"parameter"`
		Largest    int64       `json:"largest"`
		Multiple   int64       `json:"multiple_of"`
		Range      Range       `json:"largest_range"`
		Ceiling    int64       `json:"ceiling"`
		Allocators []allocator `json:"allocators"`
	}{s.Parameter, s.Current.Value, s.Multiple, s.Range, s.Ceiling, allocators})
}
