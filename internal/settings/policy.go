package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// Rule is one entry of a policy. What it leaves out is zero.
type Rule struct {
	// It covers the Tables, apart from those of Except.
	Tables, Except Globs
	// Line is where it begins in the file.
	Line int
	// Settings has only what a rule can set. Its Mode may be empty.
	Settings schema.VacuumSettings
}

// Covers reports whether the rule applies to a table.
func (r *Rule) Covers(table address.Table) bool {
	return r.covers(table.String())
}

func (r *Rule) covers(name string) bool { return r.Tables.matchName(name) && !r.Except.matchName(name) }

// Policy is the rules that people have stored. They only ever protect.
type Policy []Rule

// Apply tightens settings by every rule that matches the table.
func (p Policy) Apply(table address.Table, s schema.VacuumSettings) schema.VacuumSettings {
	name := table.String()
	for i := range p {
		if rule := &p[i]; rule.covers(name) {
			s = s.Tighten(rule.Settings)
		}
	}
	return s
}

// Tightens reports whether the rules for a table protect it more than those settings do.
func (p Policy) Tightens(table address.Table, s schema.VacuumSettings) bool {
	ruled := p.Apply(table, s)
	ruled.Owner = s.Owner
	return ruled != s
}

// Mode is the most that the rules allow for a table, whatever the settings are.
func (p Policy) Mode(table address.Table) schema.Mode {
	return p.Apply(table, schema.VacuumSettings{Mode: schema.Delete, HasTopic: true}).Mode
}

// Source is what one rule, or the settings, or a table itself asks for.
type Source struct {
	Settings schema.VacuumSettings
	From     string
}

const (
	maxPolicyBytes  = 2 << 20 // 5,000 rules with every key and a comment
	maxAliasedBytes = 1 << 20
)

// ReadPolicy returns the text of a policy file, which may have a byte-order mark or be UTF-16.
func ReadPolicy(file io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxPolicyBytes+1))
	if err == nil && len(text) > maxPolicyBytes {
		err = fmt.Errorf("it is over %d MiB; give rules lists of tables, or wider globs", maxPolicyBytes>>20)
	}
	return text, err
}

// ParsePolicy reads a policy in YAML or JSON. An error names the line at fault.
func ParsePolicy(text []byte) (policy Policy, _ error) {
	const shape = "a policy begins with `rules:`, followed by a list; `rules: []` is one without rules"
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("it is empty; " + shape)
	} else if err != nil {
		return nil, fmt.Errorf("%s; check the indentation, and quote any glob that begins with *, [ or {", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	var second yaml.Node
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("line %d: a second document would be ignored; put all rules in one list", max(second.Line, document.Line))
	}
	if budget := maxAliasedBytes; !aliasesFit(&document, false, &budget) {
		return nil, fmt.Errorf("its aliases (*name) repeat over %d MiB; write each list of tables once, in one rule", maxAliasedBytes>>20)
	}
	var rules *yaml.Node
	err := eachKey(document.Content[0], func(key string, value *yaml.Node) error {
		if rules = value; key != "rules" {
			return errors.New("unknown key; " + shape)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if rules == nil || rules.Kind != yaml.SequenceNode {
		return nil, fmt.Errorf("line %d: %s", document.Content[0].Line, shape)
	}
	for _, node := range rules.Content {
		rule := Rule{Line: node.Line}
		if err := eachKey(resolved(node), rule.set); err != nil {
			return nil, err
		}
		if len(rule.Tables) == 0 {
			return nil, fmt.Errorf("line %d: the rule names no tables; add `tables:` with a glob such as lake/finance/**", node.Line)
		}
		policy = append(policy, rule)
	}
	return policy, nil
}

// aliasesFit charges budget for all that aliases repeat, and stops once that is spent.
func aliasesFit(node *yaml.Node, repeated bool, budget *int) bool {
	const perNode = 16
	if repeated {
		*budget -= perNode + len(node.Value)
	}
	if *budget < 0 || node.Alias != nil && !aliasesFit(node.Alias, true, budget) {
		return false
	}
	return !slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return !aliasesFit(child, repeated, budget) })
}

func resolved(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

func eachKey(mapping *yaml.Node, visit func(key string, value *yaml.Node) error) error {
	if mapping.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: expected keys and values, such as `rules:` or `tables: lake/**`", mapping.Line)
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, err := pair[0], errors.New("it is given twice; keep one")
		if !seen[key.Value] {
			seen[key.Value], err = true, visit(key.Value, resolved(pair[1]))
		}
		if err != nil {
			return fmt.Errorf("line %d: %.40s: %w", key.Line, key.Value, err)
		}
	}
	return nil
}

// parsePeriod refuses "6m", which is far more likely meant as months than as minutes.
func parsePeriod(text string) (time.Duration, error) {
	if bareMinutes.MatchString(text) {
		return 0, errors.New("m would mean minutes; write months in days, such as 183d, or minutes in full, such as 6 minutes")
	}
	return ParseDuration(text)
}

func (r *Rule) set(key string, value *yaml.Node) (err error) {
	if (key == "tables" || key == "except") && value.Kind == yaml.SequenceNode {
		for _, item := range value.Content {
			if item = resolved(item); item.Kind != yaml.ScalarNode {
				return errors.New("give a glob, or a list of them; quote one that begins with *, [ or {")
			} else if err := r.set(key, item); err != nil {
				return err
			}
		}
		return nil
	}
	text, s := strings.TrimSpace(value.Value), &r.Settings
	if value.Kind != yaml.ScalarNode || value.Tag == "!!null" || text == "" {
		return errors.New("give it one value, or leave the key out")
	}
	switch key {
	case "tables", "except":
		var globs Globs
		globs, err = ParseGlobs(text, ParseStrictGlob)
		if key == "except" {
			r.Except = append(r.Except, globs...)
		} else {
			r.Tables = append(r.Tables, globs...)
		}
		return err
	case "owner":
		if s.Owner = text; len(text) > 200 {
			err = errors.New("use at most 200 bytes")
		}
	case "minRetention":
		s.Floor, err = parsePeriod(text)
	case "orphanGrace":
		s.Grace, err = parsePeriod(text)
	case "mode":
		if s.Mode = schema.Mode(strings.ToLower(text)); !slices.Contains(schema.Modes, s.Mode) {
			err = errors.New("use dry-run or publish")
		}
	case "orphans":
		if s.KeepOrphans = strings.EqualFold(text, "keep"); !s.KeepOrphans && !strings.EqualFold(text, "delete") {
			err = errors.New("use keep, or leave the key out")
		}
	case "maxDeleteFilesPerDay":
		if s.MaxFiles, err = strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64); err != nil || s.MaxFiles <= 0 {
			err = errors.New("give a whole number above 0; `mode: dry-run` stops all deletes")
		}
	case "maxDeleteBytesPerDay":
		// A comma may be meant as a decimal point, and the library would drop it.
		size, fault := humanize.ParseBytes(text)
		if s.MaxBytes = int64(min(size, math.MaxInt64)); fault != nil || size == 0 || strings.Contains(text, ",") {
			err = errors.New("give a size above 0, such as 500GB; `mode: dry-run` stops all deletes")
		}
	default:
		return errors.New("unknown key; a rule takes tables, except, owner, minRetention, orphanGrace, mode, orphans, maxDeleteFilesPerDay and maxDeleteBytesPerDay")
	}
	if err != nil {
		return fmt.Errorf("%.40q: %w", text, err)
	}
	return nil
}
