version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, lll, misspell, nolintlint, rowserrcheck, unconvert, unparam]
  settings:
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
