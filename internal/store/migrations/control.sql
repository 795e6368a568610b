ALTER TABLE runs ADD COLUMN parent TEXT NOT NULL DEFAULT '';
-- The run whose token reaches this one, if that is another.
ALTER TABLE runs ADD COLUMN token_run TEXT NOT NULL DEFAULT '';
CREATE INDEX runs_by_parent ON runs (parent, serial) WHERE parent <> '';
CREATE INDEX runs_by_token_run ON runs (token_run, serial) WHERE token_run <> '';

-- The freezes that are in force.
CREATE TABLE freezes (
    id   TEXT PRIMARY KEY,
    body TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- The repositories for which a run has an audit record of kind "read".
CREATE TABLE reads (
    run     TEXT NOT NULL REFERENCES runs (id),
    verdict TEXT NOT NULL,
    repo    TEXT NOT NULL,
    PRIMARY KEY (run, verdict, repo)
) STRICT, WITHOUT ROWID;
