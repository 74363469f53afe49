// Package changetext words what changes to a program would save, and how to make them.
package changetext

import (
	"fmt"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/remedy"
	"github.com/allocsim/allocsim/changes"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
)

const smaller = "'allocsim scale' finds the batch or the length that fits."

// Cure says which changes make a run fit, with their lines. Its text is empty for nil, and if no change helps at all.
func Cure(c *remedy.Cure) section.Finding {
	f := section.Finding{Topic: section.Changes}
	switch {
	case c == nil || len(c.Steps) == 0 && c.Least == 0:
		return f
	case len(c.Steps) == 0:
		f.Text = "No set of the changes that allocsim knows makes it fit"
		if c.TooClose {
			f.Text = "No set of the changes that allocsim knows is sure to make it fit"
		}
		if c.MoreGPUs {
			f.Text += ", on any number of GPUs"
		}
		f.Text += ". With every change that helps, the pool still needs " + units.Bytes(c.Least)
		if c.TooClose {
			f.Text += ", which leaves less room than the prediction may be wrong by"
		}
		f.Text += ". " + smaller
		return f
	}
	which := "this change"
	if len(c.Steps) > 1 {
		which = fmt.Sprintf("these %d changes", len(c.Steps))
	}
	f.Text = fmt.Sprintf("It fits, with %s to spare, if you make %s:", units.Bytes(c.Spare), which)
	if c.MoreGPUs {
		f.Text = fmt.Sprintf("No changes are enough unless each GPU holds less of the model. It fits, with %s to spare on each, if you make %s:", units.Bytes(c.Spare), which)
	}
	f.Table.Columns = []string{"Change", ">Saves", "Cost"}
	var pieces []string
	for _, step := range c.Steps {
		if step.Change == "" {
			step.Action, step.Cost = "Change the allocator's setting", "next to nothing"
			if _, options, isVariable := strings.Cut(step.How, "_CONF="); isVariable {
				step.Action = "Set " + options
			}
			if c.Setting.Slow {
				step.Cost = "an estimated " + section.Slowdown(c.Setting.Slowdown) + " in time"
			} else if c.Setting.Flushes {
				step.Cost = "time, since the cache keeps being flushed"
			}
			step.How = "# In the program's environment:\n" + step.How + "\n"
			for _, need := range c.Setting.Needs {
				step.How += "# " + need + "\n"
			}
		}
		f.Table.Row(step.Action, units.Bytes(max(0, step.Saves)), step.Cost)
		pieces = append(pieces, step.How)
	}
	f.Code = strings.Join(pieces, "\n")
	return f
}

// MoreGPUs says how more GPUs would do, where the cure changes the training or there is none. Its text is empty otherwise.
func MoreGPUs(c *remedy.Cure) section.Finding {
	f := section.Finding{Topic: section.Changes}
	switch {
	case c == nil:
	case c.OnMoreGPUs != nil:
		f.Text = "More GPUs would do too, and leave the training as it is. " + c.OnMoreGPUs.Action + ". These flags show that run:"
		if f.Code = "--change " + strings.Join(c.OnMoreGPUs.Changes, " --change "); c.OnMoreGPUs.Policy != "" {
			f.Code += " --policy " + c.OnMoreGPUs.Policy
		}
	case c.MoreRanks != "":
		f.Text = "More GPUs may be enough, but this trace cannot show how many. This records one of 16 ranks with no GPU; try other numbers too:"
		f.Code = c.MoreRanks
	}
	return f
}

// others returns the listed changes that the cure does not have.
func others(p *remedy.Prices) []remedy.Price {
	return slices.DeleteFunc(slices.Clone(p.Each), func(price remedy.Price) bool {
		return p.Cure != nil && slices.ContainsFunc(p.Cure.Steps, func(step remedy.Price) bool { return step.Rank == price.Rank })
	})
}

// Each lists what each change would save alone. It states the need unless that is 0. Its text is empty if there is no change to list.
func Each(p *remedy.Prices, needed int64) section.Finding {
	f := section.Finding{Topic: section.Prices, Table: section.Section{Columns: []string{"Change", ">Saves", "Cost"}}}
	for _, price := range others(p) {
		f.Table.Row(price.Action, units.Bytes(price.Saves), price.Cost)
	}
	const where = ", cheapest first."
	switch {
	case len(f.Table.Rows) == 0:
	case needed > 0:
		f.Text = fmt.Sprintf("As it is, the run needs a limit of %s. Each of these changes to the program would lower that"+where, units.Bytes(needed))
	case p.Cure != nil && len(p.Cure.Steps) > 0:
		f.Text = "This is what other changes would save, each by itself" + where
	default:
		f.Text = "This is what changes to the program would save, each by itself" + where
	}
	return f
}

// Limits says what keeps more from being saved or priced. Its text is empty if nothing does.
func Limits(p *remedy.Prices) section.Finding {
	var s section.Section
	if p.Evaluation > 0 {
		s.Say("A forward pass outside training, such as an evaluation, peaks at %s. Changes to the training steps do little for that, so give it a smaller batch.", units.Bytes(p.Evaluation))
	}
	var unknown []string
	for _, r := range p.Refused {
		if name, _, _ := strings.Cut(r.Change, "="); r.NeedsCapture && name != "optimizer" && !slices.Contains(unknown, name) {
			unknown = append(unknown, name)
		}
	}
	if len(unknown) > 0 {
		s.Say("This trace has too little detail to price %s. A new 'allocsim capture' has enough.", section.List(unknown))
	}
	return section.Finding{Text: s.Paragraph(), Topic: section.Changes}
}

// None says why no change is listed for a run that does not fit.
func None(p *remedy.Prices) section.Finding {
	f := section.Finding{Topic: section.Changes}
	if p.Unpriced != "" {
		f.Text = "No change to the program can be priced, because " + p.Unpriced + "."
	} else if p.Cure != nil && len(p.Cure.Steps) == 0 && p.Cure.Least == 0 {
		f.Text = "No change to the program that can be priced from this trace would help; 'allocsim explain --all' says why the others cannot be. " + smaller
	}
	return f
}

// WholeRun says that a recording which ends at a failure cannot show what the run needs, and gives the command that can.
func WholeRun(command string) section.Finding {
	return section.Finding{
		Topic: section.Changes, Code: command,
		Text: "The recording stops at the failure, so it shows only part of the run, which may need much more. No change to the program can be priced from it. " +
			"This records the whole run with no GPU, and prints the command that explains it:",
	}
}

// First returns the lines of the cheapest listed change. There are none if the verdict has said what to do, or if even that change alters the training.
func First(p *remedy.Prices, advised bool) []section.Section {
	if len(p.Each) == 0 || advised || p.Each[0].Rank >= changes.ChangesTraining {
		return nil
	}
	return Sections(&remedy.Prices{Each: p.Each[:1]})
}

// Others counts the listed changes whose lines the cure has not given.
func Others(p *remedy.Prices) int { return len(others(p)) }

// Sections returns the lines of each listed change that the cure has not given, and the changes that do not apply.
func Sections(p *remedy.Prices) (sections []section.Section) {
	for _, price := range others(p) {
		s := section.Section{Topic: section.Changes, Code: price.How}
		if s.Say("%s (--change %s):", price.Action, price.Change); len(sections) == 0 {
			s.Title = "The lines to paste"
		}
		sections = append(sections, s)
	}
	if len(p.Refused) > 0 {
		s := section.Section{Title: "Changes that do not apply", Topic: section.Changes, Columns: []string{"Change", "Why not"}}
		for _, r := range p.Refused {
			s.Row(r.Change, r.Why)
		}
		sections = append(sections, s)
	}
	return sections
}
