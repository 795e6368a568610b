package graphql

import (
	_ "embed"
	"strings"

	"github.com/gitdoor/gitdoor/api"
)

//go:embed fields.txt
var fieldsText string

// Field is a field of one type in GitHub's schema.
type Field struct{ Type, Name string }

// allowed gives the type of each field that may be asked for, or "" if it holds no object.
var allowed = AllowedFields()

// AllowedFields reads fields.txt.
func AllowedFields() map[Field]string {
	fields := map[Field]string{}
	for line := range strings.Lines(strings.ReplaceAll(fieldsText, "\n ", " ")) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		for _, word := range words[1:] {
			name, result, _ := strings.Cut(word, ":")
			fields[Field{words[0], name}] = result
		}
	}
	return fields
}

func deniedField(field Field) error {
	if strings.HasPrefix(field.Name, "project") {
		// gh asks for projects unbidden, and goes on without them only if it reads these words.
		return api.Deniedf("projects belong to no repository, so leave out %.80s (Resource not accessible by integration)",
			field.Name)
	}
	return api.Deniedf("the door does not serve the field %.80s.%.80s; leave it out", field.Type, field.Name)
}
