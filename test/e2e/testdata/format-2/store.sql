-- A SQLite store in format 2. It stands for stores in the field: never edit it.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE gitdoor_format (
    version_id INTEGER NOT NULL,
    is_applied BOOLEAN NOT NULL,
    tstamp     TIMESTAMP DEFAULT CURRENT_TIMESTAMP
);
INSERT INTO gitdoor_format VALUES(0,1,'2027-01-02 19:15:48');
INSERT INTO gitdoor_format VALUES(1,1,'2027-01-02 19:15:48');
INSERT INTO gitdoor_format VALUES(2,1,'2027-01-02 19:15:48');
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
, parent TEXT NOT NULL DEFAULT '', token_run TEXT NOT NULL DEFAULT '') STRICT;
INSERT INTO runs VALUES(1,'run_zgpb2j2d2zj27w4cf45z',7003,'acme/api','carried','write','slack:UIVY',4952517348323000,0,X'f4145d34b810768192f46fdd70b999c93874134c46ab450f75028bcd3f7dec78',NULL,X'',X'962da82c33790d4a798afc2ef1aee05de0e884a04f0aa306d63e9000ce4bf481','{"id":"run_zgpb2j2d2zj27w4cf45z","state":"","repo":"acme/api","repo_id":7003,"branch":"carried","base":"main","access":"write","requester":"slack:UIVY","account":{"login":"ivy-dev","id":4242},"class":"untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"policy":{"author":"","committer":"","trailer":""},"start_tip":"ee149ef8c5afc0e4a420d32be6f1819fc05b8e6d","remote_url":"","created_at":"2027-01-02T19:15:48.323Z","expires_at":"2126-12-09T19:15:48.323Z","base_is_default":true,"token_salt":"KW7Z5PWJYYFRYVHFRQRWBDXKCX","roles":[]}','','');
INSERT INTO runs VALUES(2,'run_3psu5d4pbnxb2nvzt2hw',7003,'acme/api','kept','write','slack:UIVY',4952517348430000,0,X'393c6f2d5ae5cab5b977ee1f0210aa7b1f9e35274b117ce1ee78213660cd5164',NULL,X'',X'e5c062977c729c5ac1571886aeddddd7d3d6d9901a6297cb490d8f098f6e9a05','{"id":"run_3psu5d4pbnxb2nvzt2hw","state":"","repo":"acme/api","repo_id":7003,"branch":"kept","base":"main","access":"write","requester":"slack:UIVY","account":{"login":"ivy-dev","id":4242},"class":"untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"policy":{"author":"","committer":"","trailer":""},"pull_request":"http://127.0.0.1:36367/acme/api/pull/1","remote_url":"","created_at":"2027-01-02T19:15:48.43Z","expires_at":"2126-12-09T19:15:48.43Z","strict":true,"base_is_default":true,"token_salt":"ZBYS6QJGBPIBZ6CXKOSZNP4SL6","roles":[]}','','');
INSERT INTO runs VALUES(3,'run_mxvhntukru4pojb3oeic',7003,'acme/api','granted','write','slack:UIVY',4952517348654000,0,X'360cc4c70c73c4f92bccffa12caacb02a300a972a690d5ea6c4b0b912e05a2ee',NULL,X'',X'1db2f917a78b080b7fdf7889c95887e07eadbca0420dcab2453e67405f6ef5bc','{"id":"run_mxvhntukru4pojb3oeic","state":"","repo":"acme/api","repo_id":7003,"branch":"granted","base":"main","access":"write","sources":["topic"],"requester":"slack:UIVY","account":{"login":"ivy-dev","id":4242},"class":"untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"policy":{"author":"","committer":"","trailer":""},"remote_url":"","created_at":"2027-01-02T19:15:48.654Z","expires_at":"2126-12-09T19:15:48.654Z","base_is_default":true,"token_salt":"NYRC2SHKKCW5VWYZZPO2OQFYIX","roles":[]}','','');
INSERT INTO runs VALUES(4,'run_mzbszlldkxemz3fkpivp',7003,'acme/api','recorded','write','slack:UIVY',4952517348735000,0,X'5a33413fc07d31bfe0db1bb61b0dce5204b0e572d3b213ceef9a5abdb1aecad7',NULL,X'',X'f38db5bcd20e64a47291b1583e77412dbc9e9e56382afa407acb3d970b98fee9','{"id":"run_mzbszlldkxemz3fkpivp","state":"","repo":"acme/api","repo_id":7003,"branch":"recorded","base":"main","access":"write","requester":"slack:UIVY","account":{"login":"ivy-dev","id":4242},"class":"untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"policy":{"author":"","committer":"","trailer":""},"remote_url":"","created_at":"2027-01-02T19:15:48.735Z","expires_at":"2126-12-09T19:15:48.735Z","base_is_default":true,"token_salt":"44ZTDGWACK3D4GWKRAP23WOIZB","roles":[]}','','');
CREATE TABLE start_states (
    run  TEXT PRIMARY KEY REFERENCES runs (id),
    body TEXT NOT NULL
) STRICT;
INSERT INTO start_states VALUES('run_zgpb2j2d2zj27w4cf45z','{"tip":"ee149ef8c5afc0e4a420d32be6f1819fc05b8e6d","boundary":["b5b5336cb49cd4c06355bc5476a1e23509a97b27"],"commits":[{"id":"ee149ef8c5afc0e4a420d32be6f1819fc05b8e6d","fingerprints":["024d8b998f85b7ec08e1ca41dbd52afeee394e358b01f32e346a7aabe8dd3650"],"patch":"e66858d456f7702065130c02859c166270909daf28755ab7efada7fd69ae565a"}]}');
INSERT INTO start_states VALUES('run_3psu5d4pbnxb2nvzt2hw','{"kept":[{"id":"8589d0c1bb60c3d573e49b9f5686a03266a2292c","fingerprints":["4f771f468bbfdb249930ea270c5b52ac8cd1f37c664e0ed00dd883f9c7751f9d"],"patch":"c086e667a3d6def404c8fd98a436dc0333f9f872737a67b99432c7b5d77dc209"}]}');
INSERT INTO start_states VALUES('run_mxvhntukru4pojb3oeic','{}');
INSERT INTO start_states VALUES('run_mzbszlldkxemz3fkpivp','{}');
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
INSERT INTO tips VALUES('run_3psu5d4pbnxb2nvzt2hw','base',X'b5b5336cb49cd4c06355bc5476a1e23509a97b27');
INSERT INTO tips VALUES('run_3psu5d4pbnxb2nvzt2hw','branch',X'0f127056be6144ae08d8cf83bc3b5280894c8a31');
INSERT INTO tips VALUES('run_3psu5d4pbnxb2nvzt2hw','branch',X'8589d0c1bb60c3d573e49b9f5686a03266a2292c');
INSERT INTO tips VALUES('run_3psu5d4pbnxb2nvzt2hw','first',X'ad1f2eef9fb471d5cf970a3199668ac2133a662d');
INSERT INTO tips VALUES('run_mxvhntukru4pojb3oeic','base',X'b5b5336cb49cd4c06355bc5476a1e23509a97b27');
INSERT INTO tips VALUES('run_mxvhntukru4pojb3oeic','first',X'a2bb59ff672cf5324d03776e4ad0947d36143bac');
INSERT INTO tips VALUES('run_mxvhntukru4pojb3oeic','forwarded',X'a2bb59ff672cf5324d03776e4ad0947d36143bac');
INSERT INTO tips VALUES('run_mzbszlldkxemz3fkpivp','base',X'b5b5336cb49cd4c06355bc5476a1e23509a97b27');
INSERT INTO tips VALUES('run_mzbszlldkxemz3fkpivp','first',X'09246ffbfaa4411ae8fc848a8eca2d8401b90dc2');
INSERT INTO tips VALUES('run_zgpb2j2d2zj27w4cf45z','base',X'b5b5336cb49cd4c06355bc5476a1e23509a97b27');
CREATE TABLE recorded (
    run       TEXT NOT NULL REFERENCES runs (id),
    commit_id BLOB NOT NULL,
    repo_id   INTEGER NOT NULL,
    cleared   INTEGER NOT NULL,
    PRIMARY KEY (run, commit_id)
) STRICT, WITHOUT ROWID;
INSERT INTO recorded VALUES('run_mzbszlldkxemz3fkpivp',X'09246ffbfaa4411ae8fc848a8eca2d8401b90dc2',7003,0);
CREATE TABLE unrewritten (
    run       TEXT PRIMARY KEY REFERENCES runs (id),
    repo_id   INTEGER NOT NULL,
    repo      TEXT NOT NULL,
    branch    TEXT NOT NULL,
    requester TEXT NOT NULL,
    commits   INTEGER NOT NULL,
    since     INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO unrewritten VALUES('run_mzbszlldkxemz3fkpivp',7003,'acme/api','recorded','slack:UIVY',1,1798917348812910);
CREATE TABLE bindings (
    principal  TEXT PRIMARY KEY,
    account_id INTEGER NOT NULL UNIQUE,
    login      TEXT NOT NULL UNIQUE,
    body       TEXT NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO bindings VALUES('slack:UIVY',4242,'ivy-dev','{"principal":"slack:UIVY","login":"ivy-dev","id":4242,"source":"file","updated_at":"2027-01-02T19:15:48.238489Z"}');
INSERT INTO bindings VALUES('slack:URAJ',5150,'raj','{"principal":"slack:URAJ","login":"raj","id":5150,"aliases":["email:raj@acme.example"],"source":"api","updated_at":"2027-01-02T19:15:48.828397Z"}');
CREATE TABLE binding_names (
    name      TEXT PRIMARY KEY,
    principal TEXT NOT NULL REFERENCES bindings (principal) ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
INSERT INTO binding_names VALUES('slack:UIVY','slack:UIVY');
INSERT INTO binding_names VALUES('email:raj@acme.example','slack:URAJ');
INSERT INTO binding_names VALUES('slack:URAJ','slack:URAJ');
CREATE TABLE pinned_logins (
    principal  TEXT NOT NULL,
    login      TEXT NOT NULL,
    account_id INTEGER NOT NULL,
    PRIMARY KEY (principal, login)
) STRICT, WITHOUT ROWID;
INSERT INTO pinned_logins VALUES('email:raj@acme.example','raj',5150);
INSERT INTO pinned_logins VALUES('slack:UIVY','ivy-dev',4242);
INSERT INTO pinned_logins VALUES('slack:URAJ','raj',5150);
CREATE TABLE audit (
    seq     INTEGER PRIMARY KEY,
    settles INTEGER,
    hash    BLOB NOT NULL,
    body    TEXT NOT NULL
) STRICT;
INSERT INTO audit VALUES(1,NULL,X'74f510d2b1cfdba88bbfe8cb32987cace4ce087ecf88d085b29515a16e4c9cb5','{"seq":1,"time":"2027-01-02T19:15:48.238403Z","kind":"binding","action":"created","requester":"slack:UIVY","binding":{"principal":"slack:UIVY","login":"ivy-dev","id":4242,"source":"file","updated_at":"2027-01-02T19:15:48.238489Z"}}');
INSERT INTO audit VALUES(2,NULL,X'd863cd49f42ab74d4074f27bb6b8260c347a4f49d4f56c36bb6b31131e43f003','{"seq":2,"time":"2027-01-02T19:15:48.323931Z","kind":"run","action":"created","key":"bot","run":"run_zgpb2j2d2zj27w4cf45z","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"carried","reason":"write access, class untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"created":{"id":"run_zgpb2j2d2zj27w4cf45z","state":"live","repo":"acme/api","repo_id":7003,"branch":"carried","base":"main","access":"write","requester":"slack:UIVY","account":{"login":"ivy-dev","id":4242},"class":"untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"policy":{"author":"record","committer":"record","trailer":"record"},"trailer_keys":["Co-authored-by","Co-developed-by","Signed-off-by","Reviewed-by","Acked-by","Tested-by","Approved-by"],"start_tip":"ee149ef8c5afc0e4a420d32be6f1819fc05b8e6d","remote_url":"http://127.0.0.1:42791/acme/api.git","created_at":"2027-01-02T19:15:48.323Z","expires_at":"2126-12-09T19:15:48.323Z"}}');
INSERT INTO audit VALUES(3,NULL,X'8e9d12c8cd104e4b094e1f2b1f5fb7af97bffa7fd9bd0b562d29787ace5ea8c0','{"seq":3,"time":"2027-01-02T19:15:48.335821Z","kind":"read","run":"run_zgpb2j2d2zj27w4cf45z","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"carried","verdict":"accepted"}');
INSERT INTO audit VALUES(4,NULL,X'271b251ca7203d0f7a4dfa8ceb806488bb7ac6136ae053fe95f00da3de514b20','{"seq":4,"time":"2027-01-02T19:15:48.40921Z","kind":"push","run":"run_zgpb2j2d2zj27w4cf45z","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"carried","verdict":"accepted","outcome":"unknown","refs":[{"ref":"refs/heads/carried","old":"ee149ef8c5afc0e4a420d32be6f1819fc05b8e6d","new":"49fcf6ae68fbf1ed8b42d1be20c0982284fd01ca"}],"commits":["49fcf6ae68fbf1ed8b42d1be20c0982284fd01ca"],"author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"bytes":346,"content":{"paths":["Work.txt"]},"other_authors":[]}');
INSERT INTO audit VALUES(5,4,X'afa6cb968e5aa9df0a30a7ed4dd22b5ef8590aa5e008d3430b396c4e26daf99e','{"seq":5,"time":"2027-01-02T19:15:48.421193Z","kind":"outcome","outcome":"applied","settles":4}');
INSERT INTO audit VALUES(6,NULL,X'4610ec10014766472e1ead1355fc672f3f446a8207100ced64bdd8605546a651','{"seq":6,"time":"2027-01-02T19:15:48.430903Z","kind":"run","action":"created","key":"bot","run":"run_3psu5d4pbnxb2nvzt2hw","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"kept","reason":"write access, class untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"created":{"id":"run_3psu5d4pbnxb2nvzt2hw","state":"live","repo":"acme/api","repo_id":7003,"branch":"kept","base":"main","access":"write","requester":"slack:UIVY","account":{"login":"ivy-dev","id":4242},"class":"untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"policy":{"author":"record","committer":"record","trailer":"record"},"trailer_keys":["Co-authored-by","Co-developed-by","Signed-off-by","Reviewed-by","Acked-by","Tested-by","Approved-by"],"remote_url":"http://127.0.0.1:42791/acme/api.git","created_at":"2027-01-02T19:15:48.43Z","expires_at":"2126-12-09T19:15:48.43Z"}}');
INSERT INTO audit VALUES(7,NULL,X'0e1d194adcca49005d67a293afd45c0cff566bad5898efa9fa9b5fb71063ab1e','{"seq":7,"time":"2027-01-02T19:15:48.441377Z","kind":"read","run":"run_3psu5d4pbnxb2nvzt2hw","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"kept","verdict":"accepted"}');
INSERT INTO audit VALUES(8,NULL,X'ad690445125878221b99c532b03aea01c566fde48ce9ce5ba3f79ca72cf7f70d','{"seq":8,"time":"2027-01-02T19:15:48.49523Z","kind":"push","run":"run_3psu5d4pbnxb2nvzt2hw","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"kept","verdict":"accepted","outcome":"unknown","refs":[{"ref":"refs/heads/kept","old":"0000000000000000000000000000000000000000","new":"ad1f2eef9fb471d5cf970a3199668ac2133a662d"}],"commits":["ad1f2eef9fb471d5cf970a3199668ac2133a662d"],"author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"bytes":309,"content":{"paths":["Work.txt"]},"other_authors":[]}');
INSERT INTO audit VALUES(9,8,X'9aa24af7c3b57857883f39599178fd0143a71384fd582c843235f25138e90221','{"seq":9,"time":"2027-01-02T19:15:48.505895Z","kind":"outcome","outcome":"applied","settles":8}');
INSERT INTO audit VALUES(10,NULL,X'754972e7a54bb0258d07d16a42160501eada3c5c88b3cdea55dd3aa8a4af17b6','{"seq":10,"time":"2027-01-02T19:15:48.614168Z","kind":"push","run":"run_3psu5d4pbnxb2nvzt2hw","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"kept","verdict":"accepted","outcome":"unknown","refs":[{"ref":"refs/heads/kept","old":"8589d0c1bb60c3d573e49b9f5686a03266a2292c","new":"0f127056be6144ae08d8cf83bc3b5280894c8a31"}],"commits":["0f127056be6144ae08d8cf83bc3b5280894c8a31"],"author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"bytes":372,"content":{"paths":["Later.txt"]},"other_authors":[]}');
INSERT INTO audit VALUES(11,10,X'fe1561cc12a99a59f71f5d58466aa0f6224fe1f19bafd850cf25a644445e6844','{"seq":11,"time":"2027-01-02T19:15:48.625781Z","kind":"outcome","outcome":"applied","settles":10}');
INSERT INTO audit VALUES(12,NULL,X'810ee07a826f8f7a620f682d906ff1a0e5ed791973ea61a577ba50b4bbc1f722','{"seq":12,"time":"2027-01-02T19:15:48.645154Z","kind":"run","action":"turned-to-reject","key":"bot","run":"run_3psu5d4pbnxb2nvzt2hw","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"kept"}');
INSERT INTO audit VALUES(13,NULL,X'0cb32f74234226f245f6657876bee7be13cfbe4957715f5bc3edeefae1b32a96','{"seq":13,"time":"2027-01-02T19:15:48.645529Z","kind":"run","action":"kept","run":"run_3psu5d4pbnxb2nvzt2hw","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"kept","reason":"pushed past the door by a-person","commits":["8589d0c1bb60c3d573e49b9f5686a03266a2292c"]}');
INSERT INTO audit VALUES(14,NULL,X'1178f486eacd9fa4ec01cf6866fa00152c3f9fd7af97f946ed6d24b5f5f3ac35','{"seq":14,"time":"2027-01-02T19:15:48.645529Z","kind":"rewrite","key":"bot","run":"run_3psu5d4pbnxb2nvzt2hw","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"kept","verdict":"accepted","reason":"3 commits, nothing to rewrite","commits":["ad1f2eef9fb471d5cf970a3199668ac2133a662d","8589d0c1bb60c3d573e49b9f5686a03266a2292c","0f127056be6144ae08d8cf83bc3b5280894c8a31"],"author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"other_authors":[{"commit":"8589d0c1bb60c3d573e49b9f5686a03266a2292c","name":"Maya","email":"maya@example.com"}]}');
INSERT INTO audit VALUES(15,NULL,X'af888a915afe3f5b9c5a7ff5281770afce4a57a24e093103cd4b6bb4e4668c70','{"seq":15,"time":"2027-01-02T19:15:48.645879Z","kind":"pull-request","action":"submitting","key":"bot","run":"run_3psu5d4pbnxb2nvzt2hw","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"kept","verdict":"accepted","commits":["0f127056be6144ae08d8cf83bc3b5280894c8a31"]}');
INSERT INTO audit VALUES(16,NULL,X'7f5effc8a762682024a42811de8e3b6d09992a528149a016c165308e1b0a3fb6','{"seq":16,"time":"2027-01-02T19:15:48.648348Z","kind":"pull-request","action":"opened","key":"bot","run":"run_3psu5d4pbnxb2nvzt2hw","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"kept","verdict":"accepted","commits":["0f127056be6144ae08d8cf83bc3b5280894c8a31"],"pull_request":"http://127.0.0.1:36367/acme/api/pull/1"}');
INSERT INTO audit VALUES(17,NULL,X'6428ed50e51d78577335ffe707e2dcaf29860c90319756bfb06c9524eb44d605','{"seq":17,"time":"2027-01-02T19:15:48.654228Z","kind":"run","action":"created","key":"bot","run":"run_mxvhntukru4pojb3oeic","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"granted","reason":"write access, class untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"created":{"id":"run_mxvhntukru4pojb3oeic","state":"live","repo":"acme/api","repo_id":7003,"branch":"granted","base":"main","access":"write","sources":["topic"],"requester":"slack:UIVY","account":{"login":"ivy-dev","id":4242},"class":"untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"policy":{"author":"record","committer":"record","trailer":"record"},"trailer_keys":["Co-authored-by","Co-developed-by","Signed-off-by","Reviewed-by","Acked-by","Tested-by","Approved-by"],"remote_url":"http://127.0.0.1:42791/acme/api.git","created_at":"2027-01-02T19:15:48.654Z","expires_at":"2126-12-09T19:15:48.654Z"}}');
INSERT INTO audit VALUES(18,NULL,X'f18d91da83b925fe4790baad7c19e82dea1c2fadfe1f72a7568a54398fe50d18','{"seq":18,"time":"2027-01-02T19:15:48.664078Z","kind":"read","run":"run_mxvhntukru4pojb3oeic","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"granted","verdict":"accepted"}');
INSERT INTO audit VALUES(19,NULL,X'7c792414d03789825078966912f5eae15708fb52034ac427b6eed15cd7825c9f','{"seq":19,"time":"2027-01-02T19:15:48.715408Z","kind":"push","run":"run_mxvhntukru4pojb3oeic","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"granted","verdict":"accepted","outcome":"unknown","refs":[{"ref":"refs/heads/granted","old":"0000000000000000000000000000000000000000","new":"a2bb59ff672cf5324d03776e4ad0947d36143bac"}],"commits":["a2bb59ff672cf5324d03776e4ad0947d36143bac"],"author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"carried":[{"commit":"a2bb59ff672cf5324d03776e4ad0947d36143bac","original":"c36fdb408db80dc0b09c25dcc6d42e391e1a01ac","patch_differs":false}],"bytes":328,"content":{"paths":["Hers-topic.txt"]},"other_authors":[{"commit":"a2bb59ff672cf5324d03776e4ad0947d36143bac","name":"Maya","email":"maya@example.com"}]}');
INSERT INTO audit VALUES(20,19,X'51258ab0ae02a635319c7d4fab27ef79b87f735af66099156db4390edf47287d','{"seq":20,"time":"2027-01-02T19:15:48.726319Z","kind":"outcome","outcome":"applied","settles":19}');
INSERT INTO audit VALUES(21,NULL,X'790bb116e6fd79b5bac5e222efa6a1d94dfff3fce84f2fb9fe5d9ce04b28993b','{"seq":21,"time":"2027-01-02T19:15:48.735439Z","kind":"run","action":"created","key":"bot","run":"run_mzbszlldkxemz3fkpivp","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"recorded","reason":"write access, class untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"created":{"id":"run_mzbszlldkxemz3fkpivp","state":"live","repo":"acme/api","repo_id":7003,"branch":"recorded","base":"main","access":"write","requester":"slack:UIVY","account":{"login":"ivy-dev","id":4242},"class":"untrusted","author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"policy":{"author":"record","committer":"record","trailer":"record"},"trailer_keys":["Co-authored-by","Co-developed-by","Signed-off-by","Reviewed-by","Acked-by","Tested-by","Approved-by"],"remote_url":"http://127.0.0.1:42791/acme/api.git","created_at":"2027-01-02T19:15:48.735Z","expires_at":"2126-12-09T19:15:48.735Z"}}');
INSERT INTO audit VALUES(22,NULL,X'4f6cafc9db473715ccfa19995ca2f7fb32a77757d50e2bca7e6b8d0e2e5de3d5','{"seq":22,"time":"2027-01-02T19:15:48.745652Z","kind":"read","run":"run_mzbszlldkxemz3fkpivp","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"recorded","verdict":"accepted"}');
INSERT INTO audit VALUES(23,NULL,X'84d19aa446111b97290c48b263dc9f865401a2f21a3e53ae8da23d822c20220c','{"seq":23,"time":"2027-01-02T19:15:48.81291Z","kind":"push","run":"run_mzbszlldkxemz3fkpivp","requester":"slack:UIVY","repo":"acme/api","repo_id":7003,"branch":"recorded","verdict":"recorded","code":"foreign-author","reason":"09246ffbfaa4 has the author \"Raj \u003craj@example.com\u003e\"; this run is for ivy-dev","outcome":"unknown","refs":[{"ref":"refs/heads/recorded","old":"0000000000000000000000000000000000000000","new":"09246ffbfaa4411ae8fc848a8eca2d8401b90dc2"}],"commits":["09246ffbfaa4411ae8fc848a8eca2d8401b90dc2"],"author":{"name":"ivy-dev","email":"4242+ivy-dev@users.noreply.github.com"},"committer":{"name":"gitdoor-demo[bot]","email":"900001+gitdoor-demo[bot]@users.noreply.github.com"},"findings":[{"commit":"09246ffbfaa4411ae8fc848a8eca2d8401b90dc2","field":"author","name":"Raj","email":"raj@example.com"}],"bytes":314,"content":{"paths":["Forged.txt"]},"other_authors":[{"commit":"09246ffbfaa4411ae8fc848a8eca2d8401b90dc2","name":"Raj","email":"raj@example.com"}]}');
INSERT INTO audit VALUES(24,23,X'46970e94d5a9dcde60a96d869daa8d5837ffabcc316eb9f551238d39d4705dd5','{"seq":24,"time":"2027-01-02T19:15:48.824093Z","kind":"outcome","outcome":"applied","settles":23}');
INSERT INTO audit VALUES(25,NULL,X'670e3f525e286852c7fb739b37faa742d9d3dc99c359f4e7ce3f6621f507b73b','{"seq":25,"time":"2027-01-02T19:15:48.828303Z","kind":"binding","action":"created","key":"identity-admin","requester":"slack:URAJ","binding":{"principal":"slack:URAJ","login":"raj","id":5150,"aliases":["email:raj@acme.example"],"source":"api","updated_at":"2027-01-02T19:15:48.828397Z"}}');
INSERT INTO audit VALUES(26,NULL,X'097361da4e61f499a8b8abe5ef62d5352ede030ec6d26e8ebd6d56c6c3b7b885','{"seq":26,"time":"2027-01-02T19:15:48.828959Z","kind":"freeze","action":"frozen","key":"on-call","requester":"slack:URAJ","reason":"On leave","freeze":{"id":"frz_hanqbffl4ox4","reason":"On leave","principal":"slack:URAJ","key":"on-call","created_at":"2027-01-02T19:15:48.828Z"}}');
CREATE TABLE audit_head (
    seq     INTEGER NOT NULL,
    hash    BLOB,
    last_at INTEGER NOT NULL,
    pings   INTEGER NOT NULL
) STRICT;
INSERT INTO audit_head VALUES(26,X'097361da4e61f499a8b8abe5ef62d5352ede030ec6d26e8ebd6d56c6c3b7b885',1798917348828959,0);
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
INSERT INTO audit_index VALUES(0,X'61',0,116389342);
INSERT INTO audit_index VALUES(0,X'62309074dc4898c3d17a5e7bc8294d0b0d',0,28);
INSERT INTO audit_index VALUES(0,X'623d96a458120e68868ccca6bad66be3fc',0,14680064);
INSERT INTO audit_index VALUES(0,X'6279f076abdd19a752db7267bfff2f9022',0,128448);
INSERT INTO audit_index VALUES(0,X'62dd515d1975b8e5a83bab3420bea5dace',0,917504);
INSERT INTO audit_index VALUES(0,X'6309246ffbfaa4411ae8fc848a8eca2d8401b90dc2',0,8388608);
INSERT INTO audit_index VALUES(0,X'630f127056be6144ae08d8cf83bc3b5280894c8a31',0,115712);
INSERT INTO audit_index VALUES(0,X'6349fcf6ae68fbf1ed8b42d1be20c0982284fd01ca',0,16);
INSERT INTO audit_index VALUES(0,X'638589d0c1bb60c3d573e49b9f5686a03266a2292c',0,24576);
INSERT INTO audit_index VALUES(0,X'63a2bb59ff672cf5324d03776e4ad0947d36143bac',0,524288);
INSERT INTO audit_index VALUES(0,X'63ad1f2eef9fb471d5cf970a3199668ac2133a662d',0,16640);
INSERT INTO audit_index VALUES(0,X'63c36fdb408db80dc0b09c25dcc6d42e391e1a01ac',0,524288);
INSERT INTO audit_index VALUES(0,X'64bc67856cd36de784569c74aa065df6a6',0,8388608);
INSERT INTO audit_index VALUES(0,X'6549f7be344426b7da92542091b4e2d8c4',0,8388608);
INSERT INTO audit_index VALUES(0,X'6946ece05546fb2626da88a216af6aa066',0,15726044);
INSERT INTO audit_index VALUES(0,X'6b12dd9774cc96e18b5b1b5d4a4b1e0724',0,67108864);
INSERT INTO audit_index VALUES(0,X'6b3316348dbadfb7b11c7c2ea235949419',0,4456584);
INSERT INTO audit_index VALUES(0,X'6b80f70afeef3caa57646fd20afb95be9c',0,33554434);
INSERT INTO audit_index VALUES(0,X'6b99c5baa5d73cb387d1cc2de68fc53c3e',0,98304);
INSERT INTO audit_index VALUES(0,X'6bac92c1ce78bc97a7cece787c097bba16',0,16384);
INSERT INTO audit_index VALUES(0,X'6bacba25512100f80b56fc3ccd14c65be5',0,2240580);
INSERT INTO audit_index VALUES(0,X'6bd107ea3629c326718876f07356a48dea',0,8914192);
INSERT INTO audit_index VALUES(0,X'700ca63150ab0c4b8b69ef0e1976f95ff1',0,15726046);
INSERT INTO audit_index VALUES(0,X'7020042965ed6c729ba2e6e379101e7119',0,100663296);
INSERT INTO audit_index VALUES(0,X'7280cf04e5c4d3002f2c3933b0998f71a9',0,28);
INSERT INTO audit_index VALUES(0,X'728e71129a923f1d6388b5ac99b6e750ba',0,128448);
INSERT INTO audit_index VALUES(0,X'72a723dd3a87792f2da40ff38842d2f9e1',0,14680064);
INSERT INTO audit_index VALUES(0,X'72c98f9bfdd1e3e0623201401adf118e78',0,917504);
INSERT INTO audit_index VALUES(0,X'732afe883956da691c50a45ca4d56599ab',0,100663296);
INSERT INTO audit_index VALUES(0,X'73955cda21edeeb261b3330afd74d2d2cf',0,15726046);
INSERT INTO audit_index VALUES(0,X'75ab51f2a0eac8c3ff74b6875ea0958442',0,65536);
INSERT INTO audit_index VALUES(0,X'76070c160a6299c5438070b1aa737b14fc',0,5096856);
INSERT INTO audit_index VALUES(0,X'763d96a458120e68868ccca6bad66be3fc',0,8388608);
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
INSERT INTO audit_hours VALUES(1798916400000000,'accepted',4);
INSERT INTO audit_hours VALUES(1798916400000000,'recorded',1);
CREATE TABLE audit_identities (
    id       BLOB PRIMARY KEY,
    commits  INTEGER NOT NULL,
    last_seq INTEGER NOT NULL,
    last_at  INTEGER NOT NULL,
    body     TEXT NOT NULL
) STRICT;
INSERT INTO audit_identities VALUES(X'7905b82ab1b3223b9aefcb86afa8fd8bc6ef9a7b7f78c18af62e8bb933d496a5',1,23,1798917348812910,'{"name":"Raj","email":"raj@example.com"}');
CREATE TABLE recorded_copies (
    run      TEXT NOT NULL REFERENCES runs (id),
    copy_key TEXT NOT NULL,
    PRIMARY KEY (run, copy_key)
) STRICT, WITHOUT ROWID;
INSERT INTO recorded_copies VALUES('run_mzbszlldkxemz3fkpivp','b19b7fab1a47f0f1db2f5f33ec23605c0321d6758ab3fcf5f03b3496edee13f2');
CREATE TABLE escaped (
    run          TEXT NOT NULL REFERENCES runs (id),
    commit_id    BLOB NOT NULL,
    branch       TEXT NOT NULL,
    since        INTEGER NOT NULL,
    acknowledged INTEGER NOT NULL,
    PRIMARY KEY (run, commit_id)
) STRICT, WITHOUT ROWID;
CREATE TABLE actions (
    run    TEXT NOT NULL REFERENCES runs (id),
    id     TEXT NOT NULL,
    serial INTEGER NOT NULL,
    digest BLOB NOT NULL,
    state  TEXT NOT NULL,
    body   TEXT NOT NULL,
    PRIMARY KEY (run, id)
) STRICT;
CREATE TABLE freezes (
    id   TEXT PRIMARY KEY,
    body TEXT NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO freezes VALUES('frz_hanqbffl4ox4','{"id":"frz_hanqbffl4ox4","reason":"On leave","principal":"slack:URAJ","key":"on-call","created_at":"2027-01-02T19:15:48.828Z","aliases":["email:raj@acme.example","slack:URAJ"]}');
CREATE TABLE reads (
    run     TEXT NOT NULL REFERENCES runs (id),
    verdict TEXT NOT NULL,
    repo    TEXT NOT NULL,
    PRIMARY KEY (run, verdict, repo)
) STRICT, WITHOUT ROWID;
INSERT INTO reads VALUES('run_3psu5d4pbnxb2nvzt2hw','accepted','acme/api');
INSERT INTO reads VALUES('run_mxvhntukru4pojb3oeic','accepted','acme/api');
INSERT INTO reads VALUES('run_mzbszlldkxemz3fkpivp','accepted','acme/api');
INSERT INTO reads VALUES('run_zgpb2j2d2zj27w4cf45z','accepted','acme/api');
CREATE TABLE audit_start (
    seq  INTEGER NOT NULL,
    hash BLOB
) STRICT;
CREATE TABLE audit_prune (
    seq  INTEGER NOT NULL,
    kept BLOB NOT NULL
) STRICT;
CREATE TABLE pruned_runs (
    run TEXT PRIMARY KEY REFERENCES runs (id)
) STRICT, WITHOUT ROWID;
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
CREATE TRIGGER audit_no_replace BEFORE INSERT ON audit
WHEN EXISTS (SELECT 1 FROM audit WHERE seq = NEW.seq OR settles = NEW.settles)
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE INDEX escaped_by_state ON escaped (acknowledged, since);
CREATE INDEX runs_by_parent ON runs (parent, serial) WHERE parent <> '';
CREATE INDEX runs_by_token_run ON runs (token_run, serial) WHERE token_run <> '';
CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit
WHEN OLD.seq > (SELECT COALESCE(MAX(seq), 0) FROM audit_start)
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
COMMIT;
