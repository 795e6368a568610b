-- A SQLite store in format 1. It stands for stores in the field: never edit it.
BEGIN TRANSACTION;
CREATE TABLE approvals (
    run  TEXT PRIMARY KEY REFERENCES runs (id),
    body TEXT NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO "approvals" VALUES('run-000001','{"approver":"slack:UIVY","class":"trusted","tip":"476fe4a0c1d7114a4bfa305a26b7512fc5ee43e8"}');
CREATE TABLE audit (
    seq     INTEGER PRIMARY KEY,
    settles INTEGER,
    hash    BLOB NOT NULL,
    body    TEXT NOT NULL
) STRICT;
INSERT INTO "audit" VALUES(1,NULL,X'1073922CA82DF17DBE2E4734ED40A9CD8ED908B618AA758FAD68843AEB9DFD5F','{"seq":1,"time":"2026-03-01T12:00:00Z","kind":"binding","action":"created","key":"identity-admin","binding":{"principal":"slack:UIVY","login":"ivy-dev","id":4242,"aliases":["github:4242"],"source":"api","updated_at":"2026-01-02T03:04:05.000000006Z"}}');
INSERT INTO "audit" VALUES(2,NULL,X'B762DE730BE66641A0DBEBF66174C3181C8074010FF0E5C6292B93816105A6F0','{"seq":2,"time":"2026-03-01T12:00:00Z","kind":"push","run":"run-1","requester":"slack:UIVY","repo":"acme/api","repo_id":7,"branch":"fix","verdict":"recorded","outcome":"unknown","refs":[{"ref":"refs/heads/fix","old":"0000000000000000000000000000000000000000","new":"43183ef640db77c9a5bfe0755b086e96fc038c47"}],"commits":["43183ef640db77c9a5bfe0755b086e96fc038c47"],"findings":[{"commit":"43183ef640db77c9a5bfe0755b086e96fc038c47","field":"author","name":"Raj","email":"Raj@example.com"}]}');
INSERT INTO "audit" VALUES(3,2,X'C89CAF1EB48D5C280B702A8A19CCC2F33A2A2E20FEE94B1B958250EDEC71D1B9','{"seq":3,"time":"2026-03-01T12:00:00Z","kind":"outcome","outcome":"applied","settles":2}');
INSERT INTO "audit" VALUES(4,NULL,X'FA369D35B94570C112220A39116D4F6B795C873ADC2EFE56B684C24F630F006F','{"seq":4,"time":"2026-03-01T12:00:00Z","kind":"push","run":"run-1","requester":"slack:UIVY","repo":"acme/api","repo_id":7,"branch":"fix","verdict":"recorded","outcome":"unknown","refs":[{"ref":"refs/heads/fix","old":"0000000000000000000000000000000000000000","new":"476fe4a0c1d7114a4bfa305a26b7512fc5ee43e8"}],"commits":["476fe4a0c1d7114a4bfa305a26b7512fc5ee43e8"],"findings":[{"commit":"476fe4a0c1d7114a4bfa305a26b7512fc5ee43e8","field":"author","name":"Raj","email":"Raj@example.com"}]}');
INSERT INTO "audit" VALUES(5,NULL,X'DD51C65BC936CB24F26EEC05ED1B2CBA254D6FF626392526C37C4CF5015DD18C','{"seq":5,"time":"2026-03-01T12:00:00Z","kind":"rewrite","repo":"Acme/API","carried":[{"commit":"4cabd8257ec8ab8329c98f4054effd372e1d63a3","original":"e42e6ecb31af03b13bc9c8b76d79a4a7f53bb952","patch_differs":false}],"rewritten":[{"old":"43183ef640db77c9a5bfe0755b086e96fc038c47","new":"0a30cd014924d76e7797f38d876cd92e9f2f9a06"}]}');
CREATE TABLE audit_head (
    seq     INTEGER NOT NULL,
    hash    BLOB,
    last_at INTEGER NOT NULL,
    pings   INTEGER NOT NULL
) STRICT;
INSERT INTO "audit_head" VALUES(5,X'DD51C65BC936CB24F26EEC05ED1B2CBA254D6FF626392526C37C4CF5015DD18C',1772366400000000,0);
CREATE TABLE audit_hours (
    hour    INTEGER NOT NULL,
    verdict TEXT NOT NULL,
    pushes  INTEGER NOT NULL,
    PRIMARY KEY (hour, verdict)
) STRICT, WITHOUT ROWID;
INSERT INTO "audit_hours" VALUES(1772366400000000,'recorded',2);
CREATE TABLE audit_identities (
    id       BLOB PRIMARY KEY,
    commits  INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    last_at  INTEGER NOT NULL,
    body     TEXT NOT NULL
) STRICT;
INSERT INTO "audit_identities" VALUES(X'7E448D6D9E569B804072BA1E1343285AED68E3B0DB2A15471915DF86E96E7AC8',2,4,1772366400000000,'{"name":"Raj","email":"Raj@example.com"}');
CREATE TABLE audit_index (
    part INTEGER NOT NULL,
    term BLOB NOT NULL,
    word INTEGER NOT NULL,
    bits INTEGER NOT NULL,
    PRIMARY KEY (part, term, word)
) STRICT, WITHOUT ROWID;
INSERT INTO "audit_index" VALUES(0,X'630A30CD014924D76E7797F38D876CD92E9F2F9A06',0,32);
INSERT INTO "audit_index" VALUES(0,X'6343183EF640DB77C9A5BFE0755B086E96FC038C47',0,36);
INSERT INTO "audit_index" VALUES(0,X'63476FE4A0C1D7114A4BFA305A26B7512FC5EE43E8',0,16);
INSERT INTO "audit_index" VALUES(0,X'634CABD8257EC8AB8329C98F4054EFFD372E1D63A3',0,32);
INSERT INTO "audit_index" VALUES(0,X'63E42E6ECB31AF03B13BC9C8B76D79A4A7F53BB952',0,32);
INSERT INTO "audit_index" VALUES(0,X'6549F7BE344426B7DA92542091B4E2D8C4',0,20);
INSERT INTO "audit_index" VALUES(0,X'697902699BE42C8A8E46FBBB4501726517',0,20);
INSERT INTO "audit_index" VALUES(0,X'6B80F70AFEEF3CAA57646FD20AFB95BE9C',0,2);
INSERT INTO "audit_index" VALUES(0,X'6BAC92C1CE78BC97A7CECE787C097BBA16',0,32);
INSERT INTO "audit_index" VALUES(0,X'6BD107EA3629C326718876F07356A48DEA',0,20);
INSERT INTO "audit_index" VALUES(0,X'6EC7198FBC1945371705D8EB78866B4E79',0,32);
INSERT INTO "audit_index" VALUES(0,X'700CA63150AB0C4B8B69EF0E1976F95FF1',0,20);
INSERT INTO "audit_index" VALUES(0,X'724E65D3FBE8AD6535681B021B30785B12',0,20);
INSERT INTO "audit_index" VALUES(0,X'763D96A458120E68868CCCA6BAD66BE3FC',0,20);
CREATE TABLE audit_pending (
    seq     INTEGER PRIMARY KEY,
    repo_id INTEGER NOT NULL,
    branch  TEXT NOT NULL
) STRICT;
INSERT INTO "audit_pending" VALUES(4,7,'fix');
CREATE TABLE audit_repos (
    term    BLOB NOT NULL,
    repo_id INTEGER NOT NULL,
    PRIMARY KEY (term, repo_id)
) STRICT, WITHOUT ROWID;
INSERT INTO "audit_repos" VALUES(X'6EC7198FBC1945371705D8EB78866B4E79',7);
CREATE TABLE binding_names (
    name      TEXT PRIMARY KEY,
    principal TEXT NOT NULL REFERENCES bindings (principal) ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
INSERT INTO "binding_names" VALUES('github:4242','slack:UIVY');
INSERT INTO "binding_names" VALUES('slack:UIVY','slack:UIVY');
CREATE TABLE bindings (
    principal  TEXT PRIMARY KEY,
    account_id INTEGER NOT NULL UNIQUE,
    login      TEXT NOT NULL UNIQUE,
    body       TEXT NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO "bindings" VALUES('slack:UIVY',4242,'ivy-dev','{"principal":"slack:UIVY","login":"ivy-dev","id":4242,"aliases":["github:4242"],"source":"api","updated_at":"2026-01-02T03:04:05.000000006Z"}');
CREATE TABLE gitdoor_format (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO "gitdoor_format" VALUES(1,0,1,'2026-12-31 23:25:30');
INSERT INTO "gitdoor_format" VALUES(2,1,1,'2026-12-31 23:25:30');
CREATE TABLE pinned_logins (
    principal  TEXT NOT NULL,
    login      TEXT NOT NULL,
    account_id INTEGER NOT NULL,
    PRIMARY KEY (principal, login)
) STRICT, WITHOUT ROWID;
INSERT INTO "pinned_logins" VALUES('slack:URAJ','raj',77);
CREATE TABLE recorded (
    run       TEXT NOT NULL REFERENCES runs (id),
    commit_id BLOB NOT NULL,
    repo_id   INTEGER NOT NULL,
    cleared   INTEGER NOT NULL,
    PRIMARY KEY (run, commit_id)
) STRICT, WITHOUT ROWID;
INSERT INTO "recorded" VALUES('run-000001',X'43183EF640DB77C9A5BFE0755B086E96FC038C47',101,0);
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
INSERT INTO "runs" VALUES(1,'run-000001',101,'acme/repo-1','work-1','write','slack:U0',1772409600000000,0,X'852252B6F041022A47B8A9B92D9C3037A7E13EDB7F3B911E4D69C916FB55B95D',X'6A184356DB628D5EBD012C196D229C1CE7F10842D8379DCF066EE6F7A311B222',X'626F742F31',X'0100000000000000000000000000000000000000000000000000000000000000','{"id":"run-000001","state":"","repo":"acme/repo-1","repo_id":101,"branch":"work-1","base":"main","access":"write","requester":"slack:U0","account":{"login":"dev-0","id":4000},"class":"untrusted","author":{"name":"dev-0","email":"4000+dev-0@users.noreply.github.com"},"committer":{"name":"door[bot]","email":"99+door[bot]@users.noreply.github.com"},"policy":{"author":"","committer":"","trailer":""},"remote_url":"","created_at":"2026-03-01T12:00:00Z","expires_at":"2026-03-02T00:00:00Z","strict":true}');
INSERT INTO "runs" VALUES(2,'run-000002',100,'acme/repo-0','work-2','write','slack:U2',1772409600000000,0,X'26A0036ACDD92F27ED69C57AB38114F408B26219CC6F1CEFCB390DFCB9683FB6',NULL,X'',NULL,'{"id":"run-000002","state":"","repo":"acme/repo-0","repo_id":100,"branch":"work-2","base":"main","access":"write","requester":"slack:U2","account":{"login":"dev-2","id":4002},"class":"untrusted","author":{"name":"dev-2","email":"4002+dev-2@users.noreply.github.com"},"committer":{"name":"door[bot]","email":"99+door[bot]@users.noreply.github.com"},"policy":{"author":"","committer":"","trailer":""},"remote_url":"","created_at":"2026-03-01T12:00:00Z","expires_at":"2026-03-02T00:00:00Z"}');
CREATE TABLE start_states (
    run  TEXT PRIMARY KEY REFERENCES runs (id),
    body TEXT NOT NULL
) STRICT;
INSERT INTO "start_states" VALUES('run-000001','{"tip":"e42e6ecb31af03b13bc9c8b76d79a4a7f53bb952","boundary":["eba8651dcece5a9fea8e8c7d3ebcd413c3f8afc5"],"commits":[{"id":"e42e6ecb31af03b13bc9c8b76d79a4a7f53bb952","fingerprints":["ab"],"co_authors":[{"name":"Raj","email":"Raj@example.com"}],"patch":"cd"}]}');
INSERT INTO "start_states" VALUES('run-000002','{}');
CREATE TABLE surfaces (
    surface TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;
INSERT INTO "surfaces" VALUES('slack');
CREATE TABLE tips (
    run       TEXT NOT NULL REFERENCES runs (id),
    kind      TEXT NOT NULL,
    commit_id BLOB NOT NULL,
    PRIMARY KEY (run, kind, commit_id)
) STRICT, WITHOUT ROWID;
INSERT INTO "tips" VALUES('run-000001','base',X'EBA8651DCECE5A9FEA8E8C7D3EBCD413C3F8AFC5');
CREATE TABLE unrewritten (
    run       TEXT PRIMARY KEY REFERENCES runs (id),
    repo_id   INTEGER NOT NULL,
    repo      TEXT NOT NULL,
    branch    TEXT NOT NULL,
    requester TEXT NOT NULL,
    commits   INTEGER NOT NULL,
    since     INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO "unrewritten" VALUES('run-000001',101,'acme/repo-1','work-1','slack:U0',1,1772366400000000);
CREATE INDEX runs_by_branch ON runs (branch, repo_id, access, serial);
CREATE INDEX runs_by_repo ON runs (repo, serial, requester, ended, expires_at);
CREATE INDEX runs_by_requester ON runs (requester, serial, repo, ended, expires_at);
CREATE INDEX runs_by_state ON runs (ended, serial, expires_at, repo, requester);
CREATE INDEX recorded_by_commit ON recorded (repo_id, commit_id);
CREATE INDEX binding_names_by_principal ON binding_names (principal);
CREATE UNIQUE INDEX audit_by_settled ON audit (settles) WHERE settles IS NOT NULL;
CREATE INDEX audit_unsettleable ON audit (settles) WHERE settles IS NOT NULL AND body LIKE '%"outcome":"unknown"%';
CREATE INDEX audit_identities_by_commits ON audit_identities (commits, last_seq);
CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_no_replace BEFORE INSERT ON audit
WHEN EXISTS (SELECT 1 FROM audit WHERE seq = NEW.seq OR settles = NEW.settles)
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('gitdoor_format',2);
COMMIT;
