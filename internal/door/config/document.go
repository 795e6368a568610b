package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gitdoor/gitdoor/policy"
)

// document is a parsed file and the faults found in it so far. It is read node
// by node because yaml's own decoding quotes values, secrets too, in its errors.
type document struct {
	path    string // as given
	dir     string // absolute
	faults  []error
	secrets map[*yaml.Node]bool // the values that were read as a Secret
}

// value is a node with the keys that lead to it.
type value struct {
	doc  *document
	node *yaml.Node
	name string // such as "github.app_id"
}

// open returns the top of a file's one document.
func open(path string) (value, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return value{}, fmt.Errorf("read the config: %w", err)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return value{}, fmt.Errorf("find the config's folder: %w", err)
	}
	top := value{doc: &document{path: path, dir: dir, secrets: map[*yaml.Node]bool{}}}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var next yaml.Node
		err := decoder.Decode(&next)
		switch {
		case errors.Is(err, io.EOF) && top.node == nil:
			return value{}, fmt.Errorf("%s:1: the file holds no settings; gitdoor init writes a first one", path)
		case errors.Is(err, io.EOF):
			return top, nil
		case err != nil:
			return value{}, syntaxError(path, err)
		case next.Content[0].Tag == "!!null": // a stray "---"
		case top.node != nil:
			return value{}, fmt.Errorf("%s:%d: a second YAML document starts here; keep all settings in one",
				path, next.Line)
		default:
			top.node = next.Content[0]
		}
	}
}

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func syntaxError(path string, err error) error {
	parts := yamlError.FindStringSubmatch(err.Error())
	problem := parts[2]
	switch {
	case strings.Contains(problem, "anchor"): // yaml quotes the name, which may be a token
		problem = `a value starts with "*" and names no anchor; put it in quotes`
	case strings.Contains(problem, "expected ','"):
		problem += `; inside {} and [], write "${NAME}" in quotes`
	case strings.Contains(problem, "cannot start any token"), strings.Contains(problem, "alphabetic or numeric"),
		strings.Contains(problem, "tab character"):
		problem += "; indent with spaces, not tabs, and put a value that starts with *, @ or ` in quotes"
	case strings.Contains(problem, "mapping values"), strings.Contains(problem, "expected ':'"):
		problem += "; check the indentation, and that a plain blank follows each key's colon"
	case strings.Contains(problem, "UTF-8"), strings.Contains(problem, "control characters"):
		problem += "; save the file as UTF-8"
	}
	if parts[1] == "" {
		return fmt.Errorf("%s: not valid YAML: %s", path, problem)
	}
	return fmt.Errorf("%s:%s: not valid YAML near this line: %s", path, parts[1], problem)
}

func (d *document) err() error { return errors.Join(d.faults...) }

// failf records a fault at the value's line.
func (v value) failf(format string, args ...any) {
	name := cmp.Or(v.name, "top level")
	fault := fmt.Errorf("%s:%d: %s: %s", v.doc.path, v.node.Line, name, fmt.Sprintf(format, args...))
	v.doc.faults = append(v.doc.faults, fault)
}

func (v value) child(node *yaml.Node, name string) value {
	return value{v.doc, cmp.Or(node.Alias, node), strings.TrimPrefix(name, ".")}
}

// blank reports whether nothing is written, which means the default.
func (v value) blank() bool {
	isEmptyText := v.node.Tag == "!!str" && v.node.Value == ""
	isNothing := v.node.Tag == "!!null" || isEmptyText
	return v.node.Kind == yaml.ScalarNode && isNothing
}

// expectKind reports whether the value is of this kind. Any other is a fault, unless the value is blank.
func (v value) expectKind(kind yaml.Kind, want string) bool {
	if v.node.Kind != kind && !v.blank() {
		v.failf("expected %s", want)
	}
	return v.node.Kind == kind
}

// items returns the entries of a list.
func (v value) items() []value {
	if !v.expectKind(yaml.SequenceNode, "a list, as in [a, b]") {
		return nil
	}
	var items []value
	for i, node := range v.node.Content {
		items = append(items, v.child(node, fmt.Sprintf("%s[%d]", v.name, i)))
	}
	return items
}

// entries reads a mapping. Two keys that parse alike, letter case aside, are a fault.
func entries[K ~string](v value, parse func(string) (K, error), read func(K, value)) {
	if !v.expectKind(yaml.MappingNode, "keys with values, as in key: value") {
		return
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		at := v.child(pair[0], v.name)
		key, err := parse(at.node.Value)
		folded := strings.ToLower(string(key))
		first := lines[folded]
		switch {
		case err != nil && v.node.Style == yaml.FlowStyle && pair[1].Tag == "!!null":
			// YAML reads "{token:abc}" as one key, so showing the key could show a secret.
			at.failf("an unknown key with no value; a colon needs a blank after it")
		case err != nil:
			at.failf("%v", err)
		case first != 0:
			at.failf("the key %s is repeated; it is also on line %d", key, first)
		default:
			lines[folded] = at.node.Line
			read(key, v.child(pair[1], v.name+"."+string(key)))
		}
	}
}

// fields holds the reader of each key that a mapping may have.
type fields map[string]func(value)

// fields reads a mapping with fixed keys, and returns those that have a value.
func (v value) fields(known fields, required ...string) map[string]value {
	given := map[string]value{}
	before := len(v.doc.faults)
	entries(v, known.parseKey, func(key string, child value) {
		if !child.blank() {
			given[key] = child
			known[key](child)
		}
	})
	if len(v.doc.faults) > before {
		return given // A key that is missing is probably the misspelled one, which has been reported.
	}
	for _, key := range required {
		if _, ok := given[key]; !ok {
			v.failf("%s is missing or empty", key)
		}
	}
	return given
}

// parseKey returns a known key in lower case.
func (f fields) parseKey(key string) (string, error) {
	if lower := strings.ToLower(key); f[lower] != nil {
		return lower, nil
	}
	name, _, _ := strings.Cut(key, ":") // what follows a colon may be a secret
	return "", fmt.Errorf(`unknown key "%.40s"; the keys here are %s`,
		policy.Escape(name), strings.Join(slices.Sorted(maps.Keys(f)), ", "))
}

var variable = regexp.MustCompile(`\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?`)

// text returns a scalar with its variables filled in. That happens after
// parsing and only once, so a variable can add neither YAML nor another variable.
func (v value) text() (text string, ok bool) {
	if v.node.Kind != yaml.ScalarNode {
		v.failf("expected a single value")
		return "", false
	}
	before := len(v.doc.faults)
	text = variable.ReplaceAllStringFunc(v.node.Value, func(use string) string {
		name := strings.Trim(use, "${}")
		content := os.Getenv(name)
		if name == "" {
			v.failf(`"${" must start a variable, as in ${NAME}`)
		} else if strings.TrimSpace(content) == "" {
			v.failf("the environment variable %s is unset or empty", name)
		}
		return content
	})
	return strings.TrimSpace(text), len(v.doc.faults) == before
}

// scalar returns the reader that parses a single value into target.
func scalar[T any](target *T, parse func(string) (T, error)) func(value) {
	return func(v value) {
		if reflect.TypeFor[T]() == reflect.TypeFor[Secret]() {
			v.doc.secrets[v.node] = true
		}
		text, ok := v.text()
		if !ok {
			return
		}
		parsed, err := parse(text)
		use := variable.FindString(v.node.Value)
		_, omitsValue := errors.AsType[expected](err)
		switch {
		case err == nil:
			*target = parsed
		case use != "" && !omitsValue: // the error may quote the variable, and any variable may be a secret
			v.failf("the value made from %s is not valid here", use)
		default:
			v.failf("%v", err)
		}
	}
}

// list returns the reader that replaces target with a list of single values.
func list[T any](target *[]T, parse func(string) (T, error)) func(value) {
	return func(v value) {
		items := v.items()
		*target = make([]T, len(items))
		for i, item := range items {
			scalar(&(*target)[i], parse)(item)
		}
	}
}
