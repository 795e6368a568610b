package graphql

import (
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vektah/gqlparser/v2/ast"

	"github.com/gitdoor/gitdoor/internal/fakegithub"
)

var update = flag.Bool("update", false, "write scalars.txt anew")

// closedTypes tell of more than one repository, so they have only the fields that are listed by hand.
var closedTypes = strings.Fields(`Query Node Actor App Assignee Bot Mannequin Organization RepositoryOwner Team User
	SearchResultItemConnection SearchResultItemEdge __EnumValue __Field __Type`)

// credentialFields are addresses that can hold a token of GitHub's.
var credentialFields = []string{"tarballUrl", "zipballUrl", "avatarUrl"}

func isText(field *ast.FieldDefinition) bool {
	return field.Type.Name() == "String" || field.Type.Name() == "HTML"
}

// deriveScalars lists the fields of the served types that hold no text, and gives each list of nodes its edges.
func deriveScalars() string {
	schema := fakegithub.Schema()
	listed := readFields(fieldsText)
	derived := map[string][]string{}
	for _, field := range listed {
		if field.Holds == "" || slices.Contains(closedTypes, field.Holds) {
			continue
		}
		derived[field.Holds] = nil
		if !strings.HasSuffix(field.Holds, "Connection") {
			continue
		}
		derived["PageInfo"] = nil
		derived[field.Holds] = []string{"pageInfo:PageInfo"}
		if node := listed[Field{field.Holds, "nodes"}].Holds; node != "" {
			edge := schema.Types[field.Holds].Fields.ForName("edges").Type.Name()
			derived[field.Holds] = append(derived[field.Holds], "edges:"+edge)
			derived[edge] = []string{"cursor", "node:" + node}
		}
	}
	text := "# Derived from GitHub's schema by `go test . -run Scalars -update`.\n"
	for _, name := range slices.Sorted(maps.Keys(derived)) {
		for _, field := range schema.Types[name].Fields {
			isScalar := schema.Types[field.Type.Name()].IsLeafType()
			if isScalar && !isText(field) && !slices.Contains(credentialFields, field.Name) {
				derived[name] = append(derived[name], field.Name)
			}
		}
		if len(derived[name]) > 0 {
			text += name + " " + strings.Join(derived[name], " ") + "\n"
		}
	}
	return text
}

func TestScalarsAreThoseOfTheSchema(t *testing.T) {
	if *update {
		require.NoError(t, os.WriteFile("scalars.txt", []byte(deriveScalars()), 0o600))
		return
	}
	assert.Equal(t, deriveScalars(), scalarsText)
}

func TestEveryTextIsSomebodysOrNobodys(t *testing.T) {
	for field, known := range served {
		definition := fakegithub.Schema().Types[field.Type].Fields.ForName(field.Name)
		require.NotNil(t, definition, field)
		if isText(definition) && field.Name != "cursor" {
			assert.Contains(t, []Whose{authors, forkOwners, accounts, nobodys}, known.Whose, field)
		}
		if known.Whose == authors || known.Whose == accounts {
			assert.NotEmpty(t, authorGuards[field.Type], field)
		}
	}
}
