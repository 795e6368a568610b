package api

// KindPrune is the kind of the record that says which older ones were moved to an archive.
const KindPrune Kind = "prune"
