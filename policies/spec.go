package policies

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/optiontext"
)

// Spec is a policy with a value for each of its options. It never changes.
// The zero Spec names no policy.
type Spec struct {
	*Definition
	given    map[string]value
	argument string
}

// Parse reads NAME or NAME:OPTIONS, for a registered policy.
func Parse(text string) (Spec, error) {
	name, options, _ := strings.Cut(text, ":")
	d, err := Lookup(strings.TrimSpace(name))
	if err != nil {
		return Spec{}, fmt.Errorf("%w%s", err, missingNameHint(text))
	}
	return d.Parse(options)
}

// missingNameHint is empty unless the text is some policy's options without its name.
func missingNameHint(text string) string {
	if !strings.ContainsAny(text, ":=") {
		return ""
	}
	for _, d := range All() {
		if _, err := d.Parse(text); err == nil && d.Argument == "" {
			return fmt.Sprintf(". Options follow the policy's name, as in %s:%s", d.Name, text)
		}
	}
	return ""
}

// Parse reads options: key=value or key:value, with commas between.
func (d *Definition) Parse(options string) (Spec, error) {
	if d.Argument == "" {
		return Spec{Definition: d}.With(options)
	}
	if options == "" {
		return Spec{}, fmt.Errorf("policy %s needs more: write %s:%s", d.Name, d.Name, d.Argument)
	}
	return Spec{Definition: d, argument: options}, nil
}

// ParseRecorded is like Parse, but passes over and returns the settings whose
// keys it does not know, which a newer release of the real allocator may have.
func (d *Definition) ParseRecorded(options string) (spec Spec, unknown []string, err error) {
	var known []string
	for _, item := range splitOptions(options) {
		if key, _, _ := cutOption(item); d.option(key) == nil {
			unknown = append(unknown, item)
		} else {
			known = append(known, item)
		}
	}
	spec, err = d.Parse(strings.Join(known, ","))
	return spec, unknown, err
}

// With returns the spec with further options, which replace those of the same key.
func (s Spec) With(options string) (Spec, error) {
	given := map[string]value{}
	maps.Copy(given, s.given)
	for _, item := range splitOptions(options) {
		key, text, hasValue := cutOption(item)
		option := s.option(key)
		if option == nil {
			return Spec{}, s.unknownOption(key)
		}
		if !hasValue {
			return Spec{}, fmt.Errorf("policy %s: option %s needs a value, as in %s=%s", s.Name, key, key, option.Default)
		}
		v, err := option.parse(text)
		if err != nil {
			return Spec{}, fmt.Errorf("policy %s: option %s: %w", s.Name, key, err)
		}
		given[key] = v
	}
	s.given = given
	if s.Check != nil {
		if err := s.Check(s); err != nil {
			return Spec{}, fmt.Errorf("policy %s: %w", s.Name, err)
		}
	}
	return s, nil
}

// splitOptions drops the quotes and variable name of a pasted line.
func splitOptions(options string) []string {
	options = strings.Join(strings.Fields(options), "")
	if name, rest, found := strings.Cut(options, "="); found && strings.HasSuffix(name, "_ALLOC_CONF") {
		options = rest
	}
	return optiontext.Split(strings.Trim(options, `"'`))
}

func cutOption(item string) (key, text string, found bool) {
	if i := strings.IndexAny(item, "=:"); i >= 0 {
		return item[:i], item[i+1:], true
	}
	return item, "", false
}

func (d *Definition) option(key string) *Option {
	if i := slices.IndexFunc(d.Options, func(o Option) bool { return o.matches(key) }); i >= 0 {
		return &d.Options[i]
	}
	return nil
}

func (d *Definition) unknownOption(key string) error {
	if len(d.Options) == 0 {
		return fmt.Errorf("policy %s has no option %q, nor any other", d.Name, key)
	}
	var names []string
	for _, option := range d.Options {
		names = append(names, option.Name)
	}
	return fmt.Errorf("policy %s has no option %q; its options are %s", d.Name, key, strings.Join(names, ", "))
}

func (s Spec) value(key string) value {
	if v, ok := s.given[key]; ok {
		return v
	}
	option := s.option(key)
	if option == nil {
		panic(s.unknownOption(key))
	}
	v, _ := option.parse(option.Default) // Register has tried it
	return v
}

// Bool returns an option's value. Like the other getters it looks the key up on
// each call, and panics on one that the policy did not define.
func (s Spec) Bool(key string) bool { return s.value(key).text == "true" }

// Int returns the value of an Int or Size option.
func (s Spec) Int(key string) int64 { return s.value(key).integer }

// Float returns the value of a Float option.
func (s Spec) Float(key string) float64 { return s.value(key).real }

// Text returns the value of any option, in its canonical spelling.
func (s Spec) Text(key string) string { return s.value(key).text }

// Alignment returns the value of the [Alignment] option, or 1 if there is none.
func (s Spec) Alignment() int64 {
	if s.option(alignmentOption) == nil {
		return 1
	}
	return s.Int(alignmentOption)
}

// Given reports whether an option was named, rather than left to its default.
func (s Spec) Given(key string) bool {
	_, ok := s.given[key]
	return ok
}

// ArgumentText returns what followed the colon, for a policy that takes an Argument.
func (s Spec) ArgumentText() string { return s.argument }

// Values returns the value of every option that bears on device memory.
func (s Spec) Values() map[string]string {
	values := map[string]string{}
	for _, option := range s.Options {
		if !option.Inert {
			values[option.Name] = s.Text(option.Name)
		}
	}
	return values
}

// Changed returns the options that bear on device memory and differ from their defaults.
func (s Spec) Changed() []Option {
	defaults := Spec{Definition: s.Definition}
	changed := []Option{}
	for i := range s.Options {
		if o := &s.Options[i]; !o.Inert && s.Given(o.Name) && s.Text(o.Name) != defaults.Text(o.Name) {
			changed = append(changed, *o)
		}
	}
	return changed
}

// Ignored returns the keys that were given but do not bear on device memory.
func (s Spec) Ignored() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.given)), func(key string) bool { return !s.option(key).Inert })
}

// String returns text that Parse reads back. Specs that behave alike give the same text.
func (s Spec) String() string {
	if s.Definition == nil {
		return ""
	}
	var items []string
	if s.argument != "" {
		items = append(items, s.argument)
	}
	for _, option := range s.Changed() {
		items = append(items, option.Name+"="+s.Text(option.Name))
	}
	if len(items) == 0 {
		return s.Name
	}
	return s.Name + ":" + strings.Join(items, ",")
}
