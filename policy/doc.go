// Package policy holds the door's rules as pure functions: values in, a verdict
// out, and no I/O.
//
// Start at [Rule.Judge], the identity rule that the push, the dry run, the
// rewrite and the sandbox's fix all call, and [Judgement.Mend], which rebuilds what
// it found. [RefRule] says which refs a run may move, and [Callers] who may ask
// for a run at all.
package policy
