-- The policy.CopyKey of each recorded commit that has a foreign author or trailer.
CREATE TABLE recorded_copies (
    run      TEXT NOT NULL REFERENCES runs (id),
    copy_key TEXT NOT NULL,
    PRIMARY KEY (run, copy_key)
) STRICT, WITHOUT ROWID;

-- Recorded commits that a person has merged to a branch which no rewrite reaches.
CREATE TABLE escaped (
    run          TEXT NOT NULL REFERENCES runs (id),
    commit_id    BLOB NOT NULL,
    branch       TEXT NOT NULL,
    since        INTEGER NOT NULL,
    acknowledged INTEGER NOT NULL,
    PRIMARY KEY (run, commit_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX escaped_by_state ON escaped (acknowledged, since);
