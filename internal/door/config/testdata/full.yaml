# Every kind of setting, for the tests.
listen: 0.0.0.0:8417
admin_listen: 127.0.0.1:9418
public_url: https://door.example.com/
data_dir: ./state
cache_dir: scratch/cache
prewarm: [acme/api]
database_url: postgres://door:database-password@db/door
tls: {cert_file: door.crt, key_file: door.key}
admin_tls: {cert_file: admin.crt, key_file: admin.key}
github:
  app_id: 1234
  private_key_file: app.pem
  api_url: http://127.0.0.1:1/api/v3
  git_url: http://127.0.0.1:1
  noreply_domain: users.noreply.ghe.example.com
  workflows: true
api_keys:
  - {name: bot, token: bot-key-secret, grants: [runs:write]}
  - name: security
    token: "00123456"
    grants: [audit:read, identity:write]
policy:
  author: record
  protected_branches: [main, release/*]
  read_repos: [acme/lib-*]
  public_reads: true
  carried: same-patch
  outside_commits: rewrite
  ship: trusted
repos:
  Acme/Legacy: {policy: {trailer: record, committer: reject, protected_branches: []}}
  acme/*: {policy: {committer: record, author: reject, public_reads: false}}
  other/new: {policy: {trailer: reject}}
bindings:
  slack:UIVY: {login: ivy-dev, aliases: [email:Ivy@example.com]}
  slack:URAJ:
    login: raj
    id: 77
callers:
  slack: {allow: ["user:UIVY", "role:ingénierie"], context: allowlist}
  github: {allow: ["permission:triage"]}
  teams:
limits:
  max_pack_bytes: 512MiB
  max_object_bytes: 1000000
  max_commits: 10_000
  stall_timeout: 1m30s
