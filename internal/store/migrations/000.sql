-- Format 0 is an empty store. This table has a row for each format that the
-- store has reached. Every release reads it, so its columns never change.
CREATE TABLE gitdoor_format (
    version_id INTEGER NOT NULL,
    is_applied BOOLEAN NOT NULL,
    tstamp     TIMESTAMP DEFAULT CURRENT_TIMESTAMP
);
