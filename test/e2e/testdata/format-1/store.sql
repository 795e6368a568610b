-- Written by commit 6b83a8c; see format1_test.go. It stands for stores in the field: never edit it.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE gitdoor_format (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO gitdoor_format VALUES(1,0,1,'2027-01-02 06:25:30');
INSERT INTO gitdoor_format VALUES(2,1,1,'2027-01-02 06:25:30');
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
INSERT INTO runs VALUES(1,'run_wlldptklgfvru6bwbsta',7003,'acme/api','carried','write','slack:UIVY',4952471135877000,0,X'2b1f390cbf1b242df1c2b4558e0392a4fa8e4a641f673fe9359c14b09da51a73',NULL,X'',X'962da82c33790d4a798afc2ef1aee05de0e884a04f0aa306d63e9000ce4bf481','{"id":"run_wlldptklgfvru6bwbsta","state":"","repo":"acme/api","repo_id":7003,"branch":"carried","base":"main","access":"write","requester":"slack:UIVY","account":{"login":"ivy-dev","id":4242},"class":"untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"policy":{"author":"","committer":"","trailer":""},"start_tip":"c7872241a84434d1e9cf0c60f71b7a371093a654","remote_url":"","created_at":"2027-01-02T06:25:35.877Z","expires_at":"2126-12-09T06:25:35.877Z","token_salt":"KDSG24LMNNHAQIM4SSR6Z5XOF4"}');
INSERT INTO runs VALUES(2,'run_eyngtj3uryqrypgcil3q',7003,'acme/api','rebased','write','slack:UIVY',4952471138500000,0,X'cad347f01fca053d2d8f9aa3274d3036e321f52a38c8ecc5540bd62fa4b5f274',NULL,X'',X'f6d0e057e568733d2248d117ed6f9dc4279eb19e16b1ae7d6953c0fb9028bdb3','{"id":"run_eyngtj3uryqrypgcil3q","state":"","repo":"acme/api","repo_id":7003,"branch":"rebased","base":"main","access":"write","requester":"slack:UIVY","account":{"login":"ivy-dev","id":4242},"class":"untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"policy":{"author":"","committer":"","trailer":""},"start_tip":"e5472ffdc27aec59c44e2445b99f29423d9429b9","remote_url":"","created_at":"2027-01-02T06:25:38.5Z","expires_at":"2126-12-09T06:25:38.5Z","token_salt":"5CKZLSSVKLPFYFBFM66CEGSHDX"}');
INSERT INTO runs VALUES(3,'run_bwhizholc3gvrrjse4im',7003,'acme/api','filled','write','slack:UIVY',4952471141543000,0,X'c857502312d487ecd5304b021dfea56f67aae834d4de06d2936c6b2509fa66f8',NULL,X'',X'65be2f5c028f6c5df0b96c11a904390150c1d60d1ae67fee182dc95e47051621','{"id":"run_bwhizholc3gvrrjse4im","state":"","repo":"acme/api","repo_id":7003,"branch":"filled","base":"main","access":"write","requester":"slack:UIVY","account":{"login":"ivy-dev","id":4242},"class":"untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"policy":{"author":"","committer":"","trailer":""},"start_tip":"3a35e8f2977bfa25d6e595ae366408364e02b0de","remote_url":"","created_at":"2027-01-02T06:25:41.543Z","expires_at":"2126-12-09T06:25:41.543Z","token_salt":"6MBYANMDB24YD7PPBCXFVKWINC"}');
INSERT INTO runs VALUES(4,'run_qtgkm5tfy7wh6wqu3f2o',7003,'acme/api','recorded','write','slack:UIVY',4952471143915000,0,X'1c4341c6315a39c813eea4b7f6180b1f33cc872405f1b945e837eadaffae0cd4',NULL,X'',X'f38db5bcd20e64a47291b1583e77412dbc9e9e56382afa407acb3d970b98fee9','{"id":"run_qtgkm5tfy7wh6wqu3f2o","state":"","repo":"acme/api","repo_id":7003,"branch":"recorded","base":"main","access":"write","requester":"slack:UIVY","account":{"login":"ivy-dev","id":4242},"class":"untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"policy":{"author":"","committer":"","trailer":""},"remote_url":"","created_at":"2027-01-02T06:25:43.915Z","expires_at":"2126-12-09T06:25:43.915Z","token_salt":"GAUJ6FPIBBJRS3RL5RE7BTTMO7"}');
INSERT INTO runs VALUES(5,'run_aa25hdcpb3qsmw7jelh4',7003,'acme/api','signed','write','slack:UIVY',4952471146695000,0,X'90023b0a70272220baf5534c0304afa5e5ced52907edee2e87df2d22e215b230',NULL,X'',X'788574761d85722ab24753a8c3ca51331fb2798a89c69b6ce4f84815e5347efc','{"id":"run_aa25hdcpb3qsmw7jelh4","state":"","repo":"acme/api","repo_id":7003,"branch":"signed","base":"main","access":"write","requester":"slack:UIVY","account":{"login":"ivy-dev","id":4242},"class":"untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"policy":{"author":"","committer":"","trailer":""},"remote_url":"","created_at":"2027-01-02T06:25:46.695Z","expires_at":"2126-12-09T06:25:46.695Z","token_salt":"5ACHBOYF33ND27QA4DURQYZUL2"}');
CREATE TABLE start_states (
    run  TEXT PRIMARY KEY REFERENCES runs (id),
    body TEXT NOT NULL
) STRICT;
INSERT INTO start_states VALUES('run_wlldptklgfvru6bwbsta','{"tip":"c7872241a84434d1e9cf0c60f71b7a371093a654","boundary":["4950dc39f0d95c785f40bc6620a3d3da673bee73"],"commits":[{"id":"c7872241a84434d1e9cf0c60f71b7a371093a654","fingerprints":["6c318591c65d051c30a3695e3501f6897b946fa61996028097f6705762b2f410"],"patch":"7871717a74d6148174aedbb51489047f08cd968b27c76ecf9f520b71ad7eac2a"}]}');
INSERT INTO start_states VALUES('run_eyngtj3uryqrypgcil3q','{"tip":"e5472ffdc27aec59c44e2445b99f29423d9429b9","boundary":["4950dc39f0d95c785f40bc6620a3d3da673bee73"],"commits":[{"id":"e5472ffdc27aec59c44e2445b99f29423d9429b9","fingerprints":["7c70bd35febe6cbfeae5d39a624a4f199d65d160acff3907630cb8e5684e6e2b"],"patch":"ce671d3307f7b7636159fa983d9dd2f50b70c5af817ed50f47bbf36b6d0cecba"}]}');
INSERT INTO start_states VALUES('run_bwhizholc3gvrrjse4im','{"tip":"3a35e8f2977bfa25d6e595ae366408364e02b0de","boundary":["4950dc39f0d95c785f40bc6620a3d3da673bee73"],"commits":[{"id":"3a35e8f2977bfa25d6e595ae366408364e02b0de","fingerprints":["7c70bd35febe6cbfeae5d39a624a4f199d65d160acff3907630cb8e5684e6e2b"],"patch":"efc5c9beb098c8f08a34188a3518517627779457f8ff5daba17a8bde72379043"}]}');
INSERT INTO start_states VALUES('run_qtgkm5tfy7wh6wqu3f2o','{}');
INSERT INTO start_states VALUES('run_aa25hdcpb3qsmw7jelh4','{}');
CREATE TABLE approvals (
    run  TEXT PRIMARY KEY REFERENCES runs (id),
    body TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE surfaces (
    surface TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;
INSERT INTO surfaces VALUES('slack');
CREATE TABLE tips (
    run       TEXT NOT NULL REFERENCES runs (id),
    kind      TEXT NOT NULL,
    commit_id BLOB NOT NULL,
    PRIMARY KEY (run, kind, commit_id)
) STRICT, WITHOUT ROWID;
INSERT INTO tips VALUES('run_aa25hdcpb3qsmw7jelh4','base',X'8448a305e6d5028b2f314c0d946e58aaca306d8c');
INSERT INTO tips VALUES('run_aa25hdcpb3qsmw7jelh4','first',X'01f958b0e36a44ae7f350b991f3a1f363f678442');
INSERT INTO tips VALUES('run_bwhizholc3gvrrjse4im','base',X'8448a305e6d5028b2f314c0d946e58aaca306d8c');
INSERT INTO tips VALUES('run_eyngtj3uryqrypgcil3q','base',X'8448a305e6d5028b2f314c0d946e58aaca306d8c');
INSERT INTO tips VALUES('run_qtgkm5tfy7wh6wqu3f2o','base',X'8448a305e6d5028b2f314c0d946e58aaca306d8c');
INSERT INTO tips VALUES('run_qtgkm5tfy7wh6wqu3f2o','first',X'bf38cd75e8dff7e3f036febb4725fc4c057567ad');
INSERT INTO tips VALUES('run_wlldptklgfvru6bwbsta','base',X'8448a305e6d5028b2f314c0d946e58aaca306d8c');
CREATE TABLE recorded (
    run       TEXT NOT NULL REFERENCES runs (id),
    commit_id BLOB NOT NULL,
    repo_id   INTEGER NOT NULL,
    cleared   INTEGER NOT NULL,
    PRIMARY KEY (run, commit_id)
) STRICT, WITHOUT ROWID;
INSERT INTO recorded VALUES('run_qtgkm5tfy7wh6wqu3f2o',X'bf38cd75e8dff7e3f036febb4725fc4c057567ad',7003,0);
CREATE TABLE unrewritten (
    run       TEXT PRIMARY KEY REFERENCES runs (id),
    repo_id   INTEGER NOT NULL,
    repo      TEXT NOT NULL,
    branch    TEXT NOT NULL,
    requester TEXT NOT NULL,
    commits   INTEGER NOT NULL,
    since     INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO unrewritten VALUES('run_qtgkm5tfy7wh6wqu3f2o',7003,'acme/api','recorded','slack:UIVY',1,1798871146097461);
CREATE TABLE bindings (
    principal  TEXT PRIMARY KEY,
    account_id INTEGER NOT NULL UNIQUE,
    login      TEXT NOT NULL UNIQUE,
    body       TEXT NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO bindings VALUES('slack:UIVY',4242,'ivy-dev','{"principal":"slack:UIVY","login":"ivy-dev","id":4242,"source":"file","updated_at":"2027-01-02T06:25:30.45822Z"}');
CREATE TABLE binding_names (
    name      TEXT PRIMARY KEY,
    principal TEXT NOT NULL REFERENCES bindings (principal) ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
INSERT INTO binding_names VALUES('slack:UIVY','slack:UIVY');
CREATE TABLE pinned_logins (
    principal  TEXT NOT NULL,
    login      TEXT NOT NULL,
    account_id INTEGER NOT NULL,
    PRIMARY KEY (principal, login)
) STRICT, WITHOUT ROWID;
INSERT INTO pinned_logins VALUES('slack:UIVY','ivy-dev',4242);
CREATE TABLE audit (
    seq     INTEGER PRIMARY KEY,
    settles INTEGER,
    hash    BLOB NOT NULL,
    body    TEXT NOT NULL
) STRICT;
INSERT INTO audit VALUES(1,NULL,X'e6133c64ed43df38fcf7f86a98f29537068c32d46b6dd4f59f445fcdf7ceec53','{"seq":1,"time":"2027-01-02T06:25:30.451502Z","kind":"binding","action":"created","requester":"slack:UIVY","binding":{"principal":"slack:UIVY","login":"ivy-dev","id":4242,"source":"file","updated_at":"2027-01-02T06:25:30.45822Z"}}');
INSERT INTO audit VALUES(2,NULL,X'ba1f5edf5b4dd459d364c7d42d2f6bc53fda3b91972fc087822a72b336b43535','{"seq":2,"time":"2027-01-02T06:25:35.877813Z","kind":"run","action":"created","key":"bot","run":"run_wlldptklgfvru6bwbsta","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"carried","reason":"write access, class untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"}}');
INSERT INTO audit VALUES(3,NULL,X'265ed0fb0ecddbcc51c1614ed9b633685f53571f459bfde75c7c8d94fe5232a0','{"seq":3,"time":"2027-01-02T06:25:37.918018Z","kind":"push","run":"run_wlldptklgfvru6bwbsta","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"carried","verdict":"accepted","outcome":"unknown","refs":[{"ref":"refs/heads/carried","old":"c7872241a84434d1e9cf0c60f71b7a371093a654","new":"387bcbf10ce7e37ca46fd2192b9451960dd29c45"}],"commits":["387bcbf10ce7e37ca46fd2192b9451960dd29c45"],"author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"bytes":341}');
INSERT INTO audit VALUES(4,3,X'3d9fb6a1bcb96d7c8401262f1acab314102deaa3cf32b46b24a462fd16e02446','{"seq":4,"time":"2027-01-02T06:25:38.24426Z","kind":"outcome","outcome":"applied","settles":3}');
INSERT INTO audit VALUES(5,NULL,X'e99fb1c4d9c22c64afc3d9b198d3903e16ecb3636034b5d9efdb8cae648f55ca','{"seq":5,"time":"2027-01-02T06:25:38.500059Z","kind":"run","action":"created","key":"bot","run":"run_eyngtj3uryqrypgcil3q","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"rebased","reason":"write access, class untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"}}');
INSERT INTO audit VALUES(6,NULL,X'80acf934c095277a0c63dfaec9152d253069a312902d63077985bdb743936886','{"seq":6,"time":"2027-01-02T06:25:40.750947Z","kind":"push","run":"run_eyngtj3uryqrypgcil3q","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"rebased","verdict":"accepted","outcome":"unknown","refs":[{"ref":"refs/heads/rebased","old":"e5472ffdc27aec59c44e2445b99f29423d9429b9","new":"7a7d3bee202c13ee8d551ee558975d71ce022a34"}],"commits":["7a7d3bee202c13ee8d551ee558975d71ce022a34"],"author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"carried":[{"commit":"7a7d3bee202c13ee8d551ee558975d71ce022a34","original":"e5472ffdc27aec59c44e2445b99f29423d9429b9","patch_differs":false}],"bytes":334}');
INSERT INTO audit VALUES(7,6,X'78d5cfd1bce1cace4ef38b71afbfd5530783c0f2e5ac90043d7c733639107979','{"seq":7,"time":"2027-01-02T06:25:41.301045Z","kind":"outcome","outcome":"applied","settles":6}');
INSERT INTO audit VALUES(8,NULL,X'deead56707d1bc707cb8697f9b98c2b7cd7796698d125c9a8d403aba101616c4','{"seq":8,"time":"2027-01-02T06:25:41.54309Z","kind":"run","action":"created","key":"bot","run":"run_bwhizholc3gvrrjse4im","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"filled","reason":"write access, class untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"}}');
INSERT INTO audit VALUES(9,NULL,X'b1dea7b521f4ac12fb0a75dcbd6a8d58fc728c080c38c4786fe80599e2e2126c','{"seq":9,"time":"2027-01-02T06:25:43.331482Z","kind":"push","run":"run_bwhizholc3gvrrjse4im","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"filled","verdict":"accepted","outcome":"unknown","refs":[{"ref":"refs/heads/filled","old":"3a35e8f2977bfa25d6e595ae366408364e02b0de","new":"4f2d3f705570f398cabd83cb3cc8ebceab81292a"}],"commits":["4f2d3f705570f398cabd83cb3cc8ebceab81292a"],"author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"carried":[{"commit":"4f2d3f705570f398cabd83cb3cc8ebceab81292a","original":"3a35e8f2977bfa25d6e595ae366408364e02b0de","patch_differs":true}],"bytes":400}');
INSERT INTO audit VALUES(10,9,X'39b8d04aafd27dc2d73f4b00175371e4909136dfee5d656e5d048b148d8fb119','{"seq":10,"time":"2027-01-02T06:25:43.671103Z","kind":"outcome","outcome":"applied","settles":9}');
INSERT INTO audit VALUES(11,NULL,X'609786184d29f2c7e924b1e1d7d0f1ef88d6cf89d53b8f9f5452e3e6593c30ad','{"seq":11,"time":"2027-01-02T06:25:43.915013Z","kind":"run","action":"created","key":"bot","run":"run_qtgkm5tfy7wh6wqu3f2o","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"recorded","reason":"write access, class untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"}}');
INSERT INTO audit VALUES(12,NULL,X'c1fce2bd4621c8928d656316e0e076ddd8772c61b26ff1a73366d9c19a4cc036','{"seq":12,"time":"2027-01-02T06:25:46.097461Z","kind":"push","run":"run_qtgkm5tfy7wh6wqu3f2o","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"recorded","verdict":"recorded","code":"foreign-author","reason":"bf38cd75e8df has the author \"Raj \u003craj@example.com\u003e\"; this run is for ivy-dev","outcome":"unknown","refs":[{"ref":"refs/heads/recorded","old":"0000000000000000000000000000000000000000","new":"bf38cd75e8dff7e3f036febb4725fc4c057567ad"}],"commits":["bf38cd75e8dff7e3f036febb4725fc4c057567ad"],"author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"findings":[{"commit":"bf38cd75e8dff7e3f036febb4725fc4c057567ad","field":"author","name":"Raj","email":"raj@example.com"}],"bytes":370}');
INSERT INTO audit VALUES(13,12,X'5e4bf38de63a48101af99335ace7a20cca44d1d8a909fe4e3f49b9db6b8cf9c4','{"seq":13,"time":"2027-01-02T06:25:46.477054Z","kind":"outcome","outcome":"applied","settles":12}');
INSERT INTO audit VALUES(14,NULL,X'3014ec3e5e2edb9117e98df8100816b3143cff8892b8e5d68a935b49a2ed7805','{"seq":14,"time":"2027-01-02T06:25:46.69501Z","kind":"run","action":"created","key":"bot","run":"run_aa25hdcpb3qsmw7jelh4","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"signed","reason":"write access, class untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"}}');
INSERT INTO audit VALUES(15,NULL,X'ca5280bced85692343f27cec91d95ee1dba6f7b4622bad566d3662b0b48f39f9','{"seq":15,"time":"2027-01-02T06:25:48.798905Z","kind":"push","run":"run_aa25hdcpb3qsmw7jelh4","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"signed","verdict":"accepted","outcome":"unknown","refs":[{"ref":"refs/heads/signed","old":"0000000000000000000000000000000000000000","new":"01f958b0e36a44ae7f350b991f3a1f363f678442"}],"commits":["01f958b0e36a44ae7f350b991f3a1f363f678442"],"author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"bytes":435}');
INSERT INTO audit VALUES(16,15,X'710b1e88281cb3819e828380bbeeba01ab01f94b6b5b39eac6efcae36f28011a','{"seq":16,"time":"2027-01-02T06:25:49.194069Z","kind":"outcome","outcome":"applied","settles":15}');
CREATE TABLE audit_head (
    seq     INTEGER NOT NULL,
    hash    BLOB,
    last_at INTEGER NOT NULL,
    pings   INTEGER NOT NULL
) STRICT;
INSERT INTO audit_head VALUES(16,X'710b1e88281cb3819e828380bbeeba01ab01f94b6b5b39eac6efcae36f28011a',1798871149194069,0);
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
INSERT INTO audit_index VALUES(0,X'6301f958b0e36a44ae7f350b991f3a1f363f678442',0,32768);
INSERT INTO audit_index VALUES(0,X'63387bcbf10ce7e37ca46fd2192b9451960dd29c45',0,8);
INSERT INTO audit_index VALUES(0,X'633a35e8f2977bfa25d6e595ae366408364e02b0de',0,512);
INSERT INTO audit_index VALUES(0,X'634f2d3f705570f398cabd83cb3cc8ebceab81292a',0,512);
INSERT INTO audit_index VALUES(0,X'637a7d3bee202c13ee8d551ee558975d71ce022a34',0,64);
INSERT INTO audit_index VALUES(0,X'63bf38cd75e8dff7e3f036febb4725fc4c057567ad',0,4096);
INSERT INTO audit_index VALUES(0,X'63e5472ffdc27aec59c44e2445b99f29423d9429b9',0,64);
INSERT INTO audit_index VALUES(0,X'6549f7be344426b7da92542091b4e2d8c4',0,4096);
INSERT INTO audit_index VALUES(0,X'6946ece05546fb2626da88a216af6aa066',0,56172);
INSERT INTO audit_index VALUES(0,X'6b80f70afeef3caa57646fd20afb95be9c',0,2);
INSERT INTO audit_index VALUES(0,X'6bacba25512100f80b56fc3ccd14c65be5',0,18724);
INSERT INTO audit_index VALUES(0,X'6bd107ea3629c326718876f07356a48dea',0,37448);
INSERT INTO audit_index VALUES(0,X'700ca63150ab0c4b8b69ef0e1976f95ff1',0,56174);
INSERT INTO audit_index VALUES(0,X'723309c0f54ff76051d40efe98f299a0d1',0,49152);
INSERT INTO audit_index VALUES(0,X'72c69103da5a8952a6ccb0a33f8fdc10d1',0,6144);
INSERT INTO audit_index VALUES(0,X'72dcc374e46a4c7d40c4a265f022914cdf',0,768);
INSERT INTO audit_index VALUES(0,X'72e028c06538cc0604364ef596d760f258',0,12);
INSERT INTO audit_index VALUES(0,X'72ed5778fccb869c4b819aea0f233ae4ba',0,96);
INSERT INTO audit_index VALUES(0,X'76070c160a6299c5438070b1aa737b14fc',0,33352);
INSERT INTO audit_index VALUES(0,X'763d96a458120e68868ccca6bad66be3fc',0,4096);
CREATE TABLE audit_repos (
    term    BLOB NOT NULL,
    repo_id INTEGER NOT NULL,
    PRIMARY KEY (term, repo_id)
) STRICT, WITHOUT ROWID;
INSERT INTO audit_repos VALUES(X'6ec7198fbc1945371705d8eb78866b4e79',7003);
CREATE TABLE audit_hours (
    hour    INTEGER NOT NULL,
    verdict TEXT NOT NULL,
    pushes  INTEGER NOT NULL,
    PRIMARY KEY (hour, verdict)
) STRICT, WITHOUT ROWID;
INSERT INTO audit_hours VALUES(1798869600000000,'accepted',4);
INSERT INTO audit_hours VALUES(1798869600000000,'recorded',1);
CREATE TABLE audit_identities (
    id       BLOB PRIMARY KEY,
    commits  INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    last_at  INTEGER NOT NULL,
    body     TEXT NOT NULL
) STRICT;
INSERT INTO audit_identities VALUES(X'c237095710cd02e793b45f53ef5273f45669ac8be28cc094b3ce56632334c13e',1,12,1798871146097461,'{"name":"Raj","email":"raj@example.com"}');
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('gitdoor_format',2);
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
COMMIT;
