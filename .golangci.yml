version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # Buffered writers report at their flush, and a terminal's errors have nowhere to go.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
