package fakegithub

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"io"
	"sync"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
	"github.com/vektah/gqlparser/v2/validator"
	"github.com/vektah/gqlparser/v2/validator/rules"
)

//go:embed schema/schema.graphql.gz
var compressedSchema []byte

// Schema returns GitHub's published schema, which it reads at the first call.
var Schema = sync.OnceValue(func() *ast.Schema {
	text := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(compressedSchema)))))
	document := must(parser.ParseSchemas(validator.Prelude, &ast.Source{Input: string(text)}))
	// GitHub deprecates fields in ways that the parser's rules forbid.
	for _, definition := range document.Definitions {
		for _, field := range definition.Fields {
			field.Directives = nil
			for _, argument := range field.Arguments {
				argument.Directives = nil
			}
		}
	}
	return must(validator.ValidateSchemaDocument(document))
})

// validate parses a document, and checks it against the schema.
func validate(text string) (*ast.QueryDocument, error) {
	document, err := parser.ParseQuery(&ast.Source{Input: text})
	if err != nil {
		return nil, err
	}
	checks := rules.NewDefaultRules()
	checks.RemoveRule("OverlappingFieldsCanBeMerged") // gh's own queries break it, and GitHub takes them
	if problems := validator.ValidateWithRules(Schema(), document, checks); len(problems) > 0 {
		return nil, problems
	}
	return document, nil
}

// CanBe reports whether a field of the first type can hold an object of the second.
func CanBe(declared, concrete string) bool {
	for _, possible := range Schema().PossibleTypes[declared] {
		if possible.Name == concrete {
			return true
		}
	}
	return declared == concrete
}
