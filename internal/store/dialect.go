package store

import "strings"

// dialect holds the pieces of SQL that SQLite and PostgreSQL spell differently.
// Every other part of a query must be valid in both.
type dialect struct {
	// jsonEach is the function that turns a JSON array into rows with the column
	// "value". With jsonOf, it lets one statement take any number of values.
	jsonEach string
	// unhexValue is the column "value", decoded from hex.
	unhexValue string
	// forUpdate locks the selected rows. A SQLite transaction already locks the file.
	forUpdate string
	// findFormatTable is a query that has a row if the table gitdoor_format exists.
	findFormatTable string
	// schemaWords translates a migration file, which is written for SQLite.
	schemaWords *strings.Replacer
}

var sqliteDialect = &dialect{
	jsonEach:        "json_each",
	unhexValue:      "unhex(value)",
	findFormatTable: `SELECT 1 FROM sqlite_schema WHERE name = 'gitdoor_format'`,
	schemaWords:     strings.NewReplacer(),
}

var postgresDialect = &dialect{
	jsonEach:        "json_array_elements_text",
	unhexValue:      "decode(value, 'hex')",
	forUpdate:       "FOR UPDATE",
	findFormatTable: `SELECT 1 WHERE to_regclass('gitdoor_format') IS NOT NULL`,
	schemaWords: strings.NewReplacer(
		" BLOB", " BYTEA",
		" INTEGER", " BIGINT",
		" TEXT", ` TEXT COLLATE "C"`,
		" STRICT, WITHOUT ROWID", "",
		" STRICT", "",
	),
}
