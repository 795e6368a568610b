-- The hashes of tokens that a renewal has replaced. They open nothing, but say whose a leaked token was.
CREATE TABLE replaced_tokens (
    token_hash BLOB NOT NULL PRIMARY KEY,
    run        TEXT NOT NULL REFERENCES runs (id)
) STRICT, WITHOUT ROWID;

-- The tips that a run's token has fetched from each repository.
CREATE TABLE fetched_tips (
    run       TEXT NOT NULL REFERENCES runs (id),
    repo      TEXT NOT NULL,
    commit_id BLOB NOT NULL,
    PRIMARY KEY (run, repo, commit_id)
) STRICT, WITHOUT ROWID;

-- Commits that the door has passed and not recorded, though they are not plainly the run's.
CREATE TABLE forwarded (
    run       TEXT NOT NULL REFERENCES runs (id),
    commit_id BLOB NOT NULL,
    PRIMARY KEY (run, commit_id)
) STRICT, WITHOUT ROWID;
INSERT INTO forwarded SELECT run, commit_id FROM tips WHERE kind = 'forwarded';

-- Commits that a bot had pushed under another's name, and that a run found on its branch.
CREATE TABLE pushed_by_bot (
    run       TEXT NOT NULL REFERENCES runs (id),
    commit_id BLOB NOT NULL,
    PRIMARY KEY (run, commit_id)
) STRICT, WITHOUT ROWID;
INSERT INTO pushed_by_bot SELECT run, commit_id FROM tips WHERE kind = 'by-bot';

DELETE FROM tips WHERE kind IN ('forwarded', 'by-bot');

-- Commits that the door has passed as copies, though their patches differ from the original's.
CREATE TABLE changed_copies (
    run       TEXT NOT NULL REFERENCES runs (id),
    original  BLOB NOT NULL,
    commit_id BLOB NOT NULL,
    PRIMARY KEY (run, original, commit_id)
) STRICT, WITHOUT ROWID;

-- See restore.go. A backup of an earlier format gets this table before it is migrated.
CREATE TABLE IF NOT EXISTS restore_mark (written_in INTEGER NOT NULL);

-- The ID tokens that jobs have exchanged for a run, until they are long expired.
CREATE TABLE spent_id_tokens (
    id_hash    BLOB NOT NULL PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX actions_by_state ON actions (state);

-- Each webhook's receiver has had the audit log through seq. in_config is 0 once the config no longer has it.
CREATE TABLE webhook_places (
    name      TEXT NOT NULL PRIMARY KEY,
    seq       INTEGER NOT NULL,
    in_config INTEGER NOT NULL
) STRICT;
