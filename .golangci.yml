version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - errorlint
    - ginkgolinter
    - gocritic
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    staticcheck:
      dot-import-whitelist: &dot-imports
        - github.com/onsi/ginkgo/v2
        - github.com/onsi/gomega
        - github.com/nodeshutdowne2e/node-shutdown-e2e/framework
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments: [{allowed-packages: *dot-imports}]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
