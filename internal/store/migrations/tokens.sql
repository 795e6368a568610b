-- The hashes of tokens that a renewal has replaced. They open nothing, but say whose a leaked token was.
CREATE TABLE replaced_tokens (
    token_hash BLOB NOT NULL PRIMARY KEY,
    run        TEXT NOT NULL REFERENCES runs (id)
) STRICT, WITHOUT ROWID;
