package words

import (
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/scaling"
)

// onlyMultiples says why a search left out the values between the multiples.
func (p scaleWords) onlyMultiples(s *scaling.Search) string {
	if s.Multiple == 1 {
		return ""
	}
	return joinSentences("Other values may fail, even smaller ones.", p.padding(scaling.Alignment{Parameter: s.Parameter, Multiple: s.Multiple}))
}

// unaligned warns of predicted values that are not among the multiples that the runs show.
func (p scaleWords) unaligned() (text string) {
	for _, a := range p.Unaligned {
		warning := fmt.Sprintf("Warning: %s=%d is not a multiple of %d, so the peaks may be too low.", a.Parameter, p.At[a.Parameter], a.Multiple)
		text = joinSentences(text, warning, p.padding(a))
	}
	return text
}

func (p scaleWords) padding(a scaling.Alignment) string {
	index := slices.IndexFunc(p.Model.Parameters, func(q scaling.Parameter) bool { return q.Name == a.Parameter })
	var odd []string
	for _, value := range p.Model.Parameters[index].Values {
		odd = append(odd, fmt.Sprint(value|1))
	}
	return fmt.Sprintf("The runs show how memory grows only where %[1]s is a multiple of %[2]d. With other values PyTorch may make padded copies of tensors, "+
		"as it does of an attention mask. If the program takes any %[1]s, make the small runs with odd values instead: %[1]s=%[3]s.",
		a.Parameter, a.Multiple, strings.Join(odd, ","))
}
