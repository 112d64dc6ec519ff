package config

import (
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"

	"lakefeed/capture"
	"lakefeed/lake"
)

// rulePrefix begins the key of each setting of a rule.
const rulePrefix = "tables."

// Rule says how the tables that it matches are stored. The zero rule mirrors a
// table as it is.
type Rule struct {
	// Place is where the rule is written.
	Place       string
	PartitionBy []lake.PartitionField
	match       Selector
}

// Rules are tried in order.
type Rules []Rule

// For returns the first rule that matches a table, or the zero rule.
func (rules Rules) For(name capture.Name) Rule {
	for _, r := range rules {
		if r.match.selects(name) {
			return r
		}
	}
	return Rule{}
}

// Unused returns the rules that apply to none of the tables.
func (rules Rules) Unused(names []capture.Name) Rules {
	unused := slices.Clone(rules)
	for _, name := range names {
		place := rules.For(name).Place
		unused = slices.DeleteFunc(unused, func(r Rule) bool { return r.Place == place })
	}
	return unused
}

// ruleSetting is a setting of the rule that is being read, which is the last.
func ruleSetting(key string, list bool, set func(*Rule, string) error) setting {
	return setting{key: rulePrefix + key, list: list, set: func(c *Config, v string) error { return set(&c.Rules[len(c.Rules)-1], v) }}
}

func addPartitionField(r *Rule, v string) error {
	field, err := lake.ParsePartitionField(v)
	r.PartitionBy = append(r.PartitionBy, field)
	return err
}

func (r *reader) readRules(place string, list *yaml.Node) {
	if isNull(list) {
		return
	}
	if list.Kind != yaml.SequenceNode || slices.ContainsFunc(list.Content, func(n *yaml.Node) bool { return n.Kind != yaml.MappingNode }) {
		r.fail(place, errors.New(`tables is a list of rules, each beginning "- match: ": a list of names belongs in source.tables`))
		return
	}
	for _, rule := range list.Content {
		r.config.Rules = append(r.config.Rules, Rule{Place: "the rule at " + r.line(rule)})
		lines := map[string]int{}
		if r.readSection(rulePrefix, rule, lines); lines[rulePrefix+"match"] == 0 {
			r.fail(r.line(rule), errors.New("this rule has no match: add one like match: public.orders"))
		}
	}
}
