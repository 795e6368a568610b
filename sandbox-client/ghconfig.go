package sandboxclient

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Setup edits gh's two files itself, since gh cannot remove a key, and leaves other files in the home when it runs.
const (
	ghConfigFile = "config.yml"
	ghHostsFile  = "hosts.yml"
	// ghCopySuffix ends the name of a file's text from before setup. That may hold a token, so it stays beside the file.
	ghCopySuffix = ".before-gitdoor"
)

func ghConfigPath(name string) (string, error) {
	if dir := os.Getenv("GH_CONFIG_DIR"); dir != "" {
		return filepath.Abs(filepath.Join(dir, name))
	}
	return filepath.Abs(filepath.Join(xdgConfigDir(), "gh", name))
}

// setForGH sets the value that the keys lead to, in one of gh's files.
func (in installer) setForGH(name string, keys []string, value string) error {
	path, err := ghConfigPath(name)
	if err != nil {
		return err
	}
	document, err := readYAML(path)
	if err != nil {
		return err
	}
	if err := in.note(change{Kind: setForGH, Path: path, Keys: keys}); err != nil {
		return err
	}
	if !exists(path + ghCopySuffix) {
		if err := writeFile(path+ghCopySuffix, readRegular(path), 0o600); err != nil {
			return err
		}
	}
	setYAML(document.Content[0], keys, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value})
	return writeYAML(path, document)
}

// restoreGH gives back the values that setup set. A file with no other change gets its very bytes back.
func restoreGH(changes []change) error {
	keysByFile := map[string][][]string{}
	for _, c := range changes {
		if c.Kind == setForGH && exists(c.Path+ghCopySuffix) {
			keysByFile[c.Path] = append(keysByFile[c.Path], c.Keys)
		}
	}
	for path, allKeys := range keysByFile {
		document, documentErr := readYAML(path)
		before, beforeErr := readYAML(path + ghCopySuffix)
		if err := errors.Join(documentErr, beforeErr); err != nil {
			return err
		}
		for _, keys := range allKeys {
			setYAML(document.Content[0], keys, findYAML(before.Content[0], keys))
		}
		err := writeYAML(path, document)
		if hasSameValues(document, before) {
			err = os.WriteFile(path, []byte(readRegular(path+ghCopySuffix)), 0o600)
		}
		if err != nil {
			return err
		}
		if err := os.Remove(path + ghCopySuffix); err != nil {
			return err
		}
	}
	return nil
}

func hasSameValues(a, b *yaml.Node) bool {
	var first, second map[string]any
	return a.Decode(&first) == nil && b.Decode(&second) == nil && reflect.DeepEqual(first, second)
}

// readYAML returns a document with one value, which for a missing file is an empty mapping.
func readYAML(path string) (*yaml.Node, error) {
	document := &yaml.Node{}
	if yaml.Unmarshal([]byte(readRegular(path)), document) != nil { // its error could quote a token
		return nil, fmt.Errorf("%s is not valid YAML", path)
	}
	if len(document.Content) == 0 {
		document = &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	return document, checkRegular(path)
}

// writeYAML writes through a link, as gh does.
func writeYAML(path string, document *yaml.Node) error {
	text, err := yaml.Marshal(document)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}

// findYAML returns the value that the keys lead to, or nil.
func findYAML(node *yaml.Node, keys []string) *yaml.Node {
	if len(keys) == 0 {
		return node
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == keys[0] {
			return findYAML(node.Content[i+1], keys[1:])
		}
	}
	return nil
}

// setYAML sets the value that the keys lead to. With nil it removes that, and the mappings that are then empty.
func setYAML(mapping *yaml.Node, keys []string, value *yaml.Node) {
	if mapping.Kind != yaml.MappingNode {
		*mapping = yaml.Node{Kind: yaml.MappingNode}
	}
	child := findYAML(mapping, keys[:1])
	if child == nil {
		child = &yaml.Node{}
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: keys[0]}, child)
	}
	switch {
	case len(keys) > 1:
		setYAML(child, keys[1:], value)
	case value != nil:
		*child = *value
	}
	if value == nil && len(child.Content) == 0 {
		i := slices.Index(mapping.Content, child)
		mapping.Content = slices.Delete(mapping.Content, i-1, i+1)
	}
}
