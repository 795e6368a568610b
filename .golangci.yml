version: "2"
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, lll, misspell, nolintlint, rowserrcheck, unconvert, unparam]
  settings:
    depguard:
      # Imports go down the table in docs/architecture.md. Each rule closes one layer to all that is beneath it.
      rules:
        stand-in: # only the demo and tests use it
          list-mode: lax
          files: ["$all", "!**/test/**", "!**/internal/cli/demo/**", "!**/internal/fakegithub/**", "!$test"]
          deny:
            - pkg: github.com/gitdoor/gitdoor/internal/fakegithub
            - pkg: github.com/gitdoor/gitdoor/test
        commands: # and the wiring
          list-mode: lax
          files: ["$all", "!**/cmd/**", "!**/test/**", "!**/internal/cli/**", "!**/internal/fakegithub/**", "!$test"]
          deny:
            - pkg: github.com/gitdoor/gitdoor/internal/cli
            - pkg: github.com/gitdoor/gitdoor/internal/door$
        listeners: # only the wiring uses them
          list-mode: lax
          files: ["$all", "!**/cmd/**", "!**/test/**", "!**/internal/cli/**", "!**/internal/fakegithub/**", "!**/internal/door/*.go", "!**/proxy/**", "!**/internal/admin/**", "!**/internal/github/gateway/**", "!$test"]
          deny:
            - pkg: github.com/gitdoor/gitdoor/proxy
            - pkg: github.com/gitdoor/gitdoor/internal/admin
            - pkg: github.com/gitdoor/gitdoor/internal/github/gateway
        ship: # the last step
          list-mode: lax
          files: ["**/internal/runs/**", "**/internal/push/**", "**/internal/identity/**", "**/internal/git/**", "**/internal/secrets/**", "**/internal/store/**", "**/internal/audit/**", "!**/internal/audit/auditpage/**", "**/internal/quota/**", "**/internal/door/*/**", "**/internal/github/githubapp/**", "**/internal/github/upstream/**", "!$test"]
          deny:
            - pkg: github.com/gitdoor/gitdoor/internal/ship
        runs: # but for runs/repos, which names repositories
          list-mode: lax
          files: ["**/internal/push/**", "**/internal/identity/**", "**/internal/git/**", "**/internal/secrets/**", "**/internal/store/**", "**/internal/audit/**", "!**/internal/audit/auditpage/**", "**/internal/quota/**", "**/internal/door/*/**", "**/internal/github/githubapp/**", "**/internal/github/upstream/**", "!$test"]
          allow:
            - github.com/gitdoor/gitdoor/internal/runs/repos
          deny:
            - pkg: github.com/gitdoor/gitdoor/internal/runs
        push: # the one path to upstream
          list-mode: lax
          files: ["**/internal/identity/**", "**/internal/git/**", "**/internal/secrets/**", "**/internal/store/**", "**/internal/audit/**", "!**/internal/audit/auditpage/**", "**/internal/quota/**", "**/internal/door/*/**", "**/internal/github/githubapp/**", "**/internal/github/upstream/**", "!$test"]
          deny:
            - pkg: github.com/gitdoor/gitdoor/internal/push
        identity: # git knows nothing of who may do what
          list-mode: lax
          files: ["**/internal/git/**", "**/internal/secrets/**", "**/internal/store/**", "**/internal/audit/**", "!**/internal/audit/auditpage/**", "**/internal/quota/**", "**/internal/door/*/**", "**/internal/github/githubapp/**", "**/internal/github/upstream/**", "!$test"]
          deny:
            - pkg: github.com/gitdoor/gitdoor/internal/identity
        store: # it is built on the audit log's writer, index and proof, and only prune and the page come above it
          list-mode: lax
          files: ["**/internal/audit/*.go", "**/internal/audit/chain/**", "**/internal/audit/search/**", "**/internal/audit/rollup/**", "**/internal/audit/verify/**", "**/internal/store/sqldb/**", "!$test"]
          deny:
            - pkg: github.com/gitdoor/gitdoor/internal/store$
        agent: # it calls a door only as any client does
          list-mode: lax
          files: ["**/internal/agent/**", "!$test"]
          allow:
            - github.com/gitdoor/gitdoor/internal/agent
            - github.com/gitdoor/gitdoor/internal/git/gitcmd
          deny:
            - pkg: github.com/gitdoor/gitdoor/internal
        auth: # it says who calls, and nothing of what they may do
          list-mode: lax
          files: ["**/internal/auth/**", "!$test"]
          allow:
            - github.com/gitdoor/gitdoor/internal/audit/authlog
            - github.com/gitdoor/gitdoor/internal/door/
            - github.com/gitdoor/gitdoor/internal/store
          deny:
            - pkg: github.com/gitdoor/gitdoor/internal
        allowance: # beneath GitHub's client
          list-mode: lax
          files: ["**/internal/github/allowance/**", "!$test"]
          allow:
            - github.com/gitdoor/gitdoor/internal/quota
          deny:
            - pkg: github.com/gitdoor/gitdoor/internal
        public: # these link no token minting and no database
          list-mode: lax
          files: ["**/api/*.go", "**/oid/*.go", "**/packfile/*.go", "**/policy/*.go", "**/sandbox-client/*.go", "!$test"]
          allow:
            - github.com/gitdoor/gitdoor/internal/door/lists
            - github.com/gitdoor/gitdoor/internal/github/conventions
          deny:
            - pkg: github.com/gitdoor/gitdoor/internal
    errcheck:
      exclude-functions:
        - github.com/gitdoor/gitdoor/test/doortest.RequireCode # returns the error that it has checked
    lll:
      line-length: 120
      tab-width: 1
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: (_test\.go$|^test/)
        linters: [lll]
formatters:
  enable: [gofmt]
issues:
  max-same-issues: 0
