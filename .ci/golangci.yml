version: "2"
run:
  build-tags: [bicep, browser, conformance, deltars]
  relative-path-mode: gomod
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, durationcheck, errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam, usestdlibvars]
  settings:
    depguard:
      rules:
        delta-knows-no-azure:
          files: ["**/delta/*.go", "!$test"]
          deny:
            - pkg: github.com/Azure
            - pkg: github.com/deltaledger
        blobs:
          files: ["!**/internal/azure/blobstore/*.go", "!**/internal/dev/devlake/*.go", "!$test"]
          deny:
            - pkg: github.com/Azure/azure-sdk-for-go/sdk/storage/azblob
        tables:
          files: ["!**/internal/azure/tablestore/*.go", "!**/ledger/summary.go", "!**/internal/testkit/rig/*.go", "!$test"]
          deny:
            - pkg: github.com/Azure/azure-sdk-for-go/sdk/data/aztables
        events:
          files: ["!**/internal/azure/eventgrid/*.go"]
          deny:
            - pkg: github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventgrid
    misspell:
      ignore-rules: [cancelled]
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/deltaledger]
