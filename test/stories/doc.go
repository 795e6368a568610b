// Package stories runs the user stories in testdata/scripts, whose README lists
// the commands that a story can use. It has only tests.
package stories
