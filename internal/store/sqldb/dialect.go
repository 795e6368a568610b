package sqldb

import "strings"

// Dialect holds the pieces of SQL that SQLite and PostgreSQL spell differently.
// Every other part of a query must be valid in both.
type Dialect struct {
	// JSONEach is the function that turns a JSON array into rows with the column
	// "value". With JSONOf, it lets one statement take any number of values.
	JSONEach string
	// UnhexValue is the column "value", decoded from hex.
	UnhexValue string
	// ForUpdate locks the selected rows. A SQLite transaction already locks the file.
	ForUpdate string
	// FindFormatTable is a query that has a row if the table gitdoor_format exists.
	FindFormatTable string
	// SchemaWords translates a migration file, which is written for SQLite.
	SchemaWords *strings.Replacer
}

// SQLite is the dialect of the embedded database.
var SQLite = &Dialect{
	JSONEach:        "json_each",
	UnhexValue:      "unhex(value)",
	FindFormatTable: `SELECT 1 FROM sqlite_schema WHERE name = 'gitdoor_format'`,
	SchemaWords:     strings.NewReplacer(),
}

// Postgres is the dialect of a database that several doors share.
var Postgres = &Dialect{
	JSONEach:        "json_array_elements_text",
	UnhexValue:      "decode(value, 'hex')",
	ForUpdate:       "FOR UPDATE",
	FindFormatTable: `SELECT 1 WHERE to_regclass('gitdoor_format') IS NOT NULL`,
	SchemaWords: strings.NewReplacer(
		" BLOB", " BYTEA",
		" INTEGER", " BIGINT",
		" TEXT", ` TEXT COLLATE "C"`,
		" STRICT, WITHOUT ROWID", "",
		" STRICT", "",
	),
}
