version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nolintlint, rowserrcheck, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions:
        - github.com/gitdoor/gitdoor/test/doortest.RequireCode # returns the error that it has checked
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
