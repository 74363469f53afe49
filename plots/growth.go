package plots

import (
	"github.com/allocsim/allocsim/analysis/scale"
	"github.com/allocsim/allocsim/plots/internal/figures"
)

// Growth draws the predicted peaks against a parameter, with the measured runs and the limit.
func Growth(curve *scale.Curve) *Figure { return figureOf(figures.Growth(curve)) }
