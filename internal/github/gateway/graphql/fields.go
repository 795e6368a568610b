package graphql

import (
	"cmp"
	_ "embed"
	"strings"

	"github.com/gitdoor/gitdoor/api"
)

var (
	//go:embed fields.txt
	fieldsText string
	//go:embed texts.txt
	textsText string
	//go:embed scalars.txt
	scalarsText string
)

// Field is a field of one type in GitHub's schema.
type Field struct{ Type, Name string }

// Served is what is known of a field that may be asked for.
type Served struct {
	Holds string // the type of its object, or "" for a scalar
	Whose Whose  // "" unless it is declared as a text
}

// Whose says whose words a text is. texts.txt explains each.
type Whose string

const (
	authors    Whose = "author"
	forkOwners Whose = "fork"
	accounts   Whose = "self"
	nobodys    Whose = "nobody"
)

var served = ServedFields()

// ServedFields returns every field that may be asked of GitHub.
func ServedFields() map[Field]Served { return readFields(fieldsText + scalarsText + textsText) }

func readFields(text string) map[Field]Served {
	fields := map[Field]Served{}
	var whose Whose
	for line := range strings.Lines(strings.ReplaceAll(text, "\n ", " ")) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		if strings.HasPrefix(words[0], "[") {
			whose = Whose(strings.Trim(words[0], "[]"))
		}
		for _, word := range words[1:] {
			name, holds, _ := strings.Cut(word, ":")
			fields[Field{words[0], name}] = Served{holds, whose}
		}
	}
	return fields
}

// instead says what to ask for in place of a field that is not served.
var instead = map[string]string{
	"bodyHTML":         "ask for body",
	"titleHTML":        "ask for title",
	"headRef":          "ask for headRefName or headRefOid",
	"timelineItems":    "ask for comments, reviews, reviewThreads or commits",
	"userContentEdits": "ask for lastEditedAt",
	"object":           "read files and commits with git",
	"ref":              "read refs with git",
	"refs":             "read refs with git",
	"nodes":            "ask for each with node(id:), under an alias",
}

func deniedField(field Field) error {
	if strings.HasPrefix(field.Name, "project") {
		// gh goes on without projects only if it reads these words.
		return api.Deniedf("projects belong to no repository, so leave out %.80s (Resource not accessible by integration)",
			field.Name)
	}
	return api.Deniedf("the door does not serve the field %.80s.%.80s; %s",
		field.Type, field.Name, cmp.Or(instead[field.Name], "leave it out, or if that is an interface, name the type"))
}
