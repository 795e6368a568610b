-- Both of these have one row once the log has been pruned, and none before.

-- The chain is unbroken after this entry. Up to it, only kept entries remain.
CREATE TABLE audit_start (
    seq  INTEGER NOT NULL,
    hash BLOB
) STRICT;

-- The newest prune record, and the list of kept entries whose SHA-256 it holds.
CREATE TABLE audit_prune (
    seq  INTEGER NOT NULL,
    kept BLOB NOT NULL
) STRICT;

-- Ended runs that have lost their tips, reads and approval, and most of their start state.
CREATE TABLE pruned_runs (
    run TEXT PRIMARY KEY REFERENCES runs (id)
) STRICT, WITHOUT ROWID;
