-- Times are microseconds since 1970. A body is JSON; the columns beside it
-- repeat what queries need.

CREATE TABLE runs (
    serial           INTEGER PRIMARY KEY,
    id               TEXT NOT NULL UNIQUE,
    repo_id          INTEGER NOT NULL,
    repo             TEXT NOT NULL,
    branch           TEXT NOT NULL,
    access           TEXT NOT NULL,
    requester        TEXT NOT NULL,
    expires_at       INTEGER NOT NULL,
    ended            INTEGER NOT NULL,
    token_hash       BLOB UNIQUE,
    idempotency_hash BLOB UNIQUE,
    idempotency_key  BLOB,
    request_hash     BLOB,
    body             TEXT NOT NULL
) STRICT;
CREATE INDEX runs_by_branch ON runs (branch, repo_id, access, serial);
-- Each of these answers the other filters too, without reading a run that fails them.
CREATE INDEX runs_by_repo ON runs (repo, serial, requester, ended, expires_at);
CREATE INDEX runs_by_requester ON runs (requester, serial, repo, ended, expires_at);
CREATE INDEX runs_by_state ON runs (ended, serial, expires_at, repo, requester);

CREATE TABLE start_states (
    run  TEXT PRIMARY KEY REFERENCES runs (id),
    body TEXT NOT NULL
) STRICT;

CREATE TABLE approvals (
    run  TEXT PRIMARY KEY REFERENCES runs (id),
    body TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE surfaces (
    surface TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;

CREATE TABLE tips (
    run       TEXT NOT NULL REFERENCES runs (id),
    kind      TEXT NOT NULL,
    commit_id BLOB NOT NULL,
    PRIMARY KEY (run, kind, commit_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE recorded (
    run       TEXT NOT NULL REFERENCES runs (id),
    commit_id BLOB NOT NULL,
    repo_id   INTEGER NOT NULL,
    cleared   INTEGER NOT NULL,
    PRIMARY KEY (run, commit_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX recorded_by_commit ON recorded (repo_id, commit_id);

CREATE TABLE unrewritten (
    run       TEXT PRIMARY KEY REFERENCES runs (id),
    repo_id   INTEGER NOT NULL,
    repo      TEXT NOT NULL,
    branch    TEXT NOT NULL,
    requester TEXT NOT NULL,
    commits   INTEGER NOT NULL,
    since     INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE bindings (
    principal  TEXT PRIMARY KEY,
    account_id INTEGER NOT NULL UNIQUE,
    login      TEXT NOT NULL UNIQUE,
    body       TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE binding_names (
    name      TEXT PRIMARY KEY,
    principal TEXT NOT NULL REFERENCES bindings (principal) ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
CREATE INDEX binding_names_by_principal ON binding_names (principal);

CREATE TABLE pinned_logins (
    principal  TEXT NOT NULL,
    login      TEXT NOT NULL,
    account_id INTEGER NOT NULL,
    PRIMARY KEY (principal, login)
) STRICT, WITHOUT ROWID;

CREATE TABLE audit (
    seq     INTEGER PRIMARY KEY,
    settles INTEGER,
    hash    BLOB NOT NULL,
    body    TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX audit_by_settled ON audit (settles) WHERE settles IS NOT NULL;
CREATE INDEX audit_unsettleable ON audit (settles) WHERE settles IS NOT NULL AND body LIKE '%"outcome":"unknown"%';

-- One row. Every change locks it first.
CREATE TABLE audit_head (
    seq     INTEGER NOT NULL,
    hash    BLOB,
    last_at INTEGER NOT NULL,
    pings   INTEGER NOT NULL
) STRICT;
INSERT INTO audit_head VALUES (0, NULL, 0, 0);

-- The other audit tables follow from the chain, and are verified against it.

CREATE TABLE audit_pending (
    seq     INTEGER PRIMARY KEY,
    repo_id INTEGER NOT NULL,
    branch  TEXT NOT NULL
) STRICT;

CREATE TABLE audit_index (
    part INTEGER NOT NULL,
    term BLOB NOT NULL,
    word INTEGER NOT NULL,
    bits INTEGER NOT NULL,
    PRIMARY KEY (part, term, word)
) STRICT, WITHOUT ROWID;

CREATE TABLE audit_repos (
    term    BLOB NOT NULL,
    repo_id INTEGER NOT NULL,
    PRIMARY KEY (term, repo_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE audit_hours (
    hour    INTEGER NOT NULL,
    verdict TEXT NOT NULL,
    pushes  INTEGER NOT NULL,
    PRIMARY KEY (hour, verdict)
) STRICT, WITHOUT ROWID;

CREATE TABLE audit_identities (
    id       BLOB PRIMARY KEY,
    commits  INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    last_at  INTEGER NOT NULL,
    body     TEXT NOT NULL
) STRICT;
CREATE INDEX audit_identities_by_commits ON audit_identities (commits, last_seq);
