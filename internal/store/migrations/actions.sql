-- A sandbox's writes through GitHub's API that needed a person's approval.
-- digest is the SHA-256 of the changes, by which a repeated request is known.
CREATE TABLE actions (
    run    TEXT NOT NULL REFERENCES runs (id),
    id     TEXT NOT NULL,
    serial INTEGER NOT NULL,
    digest BLOB NOT NULL,
    state  TEXT NOT NULL,
    body   TEXT NOT NULL,
    PRIMARY KEY (run, id)
) STRICT;
