version: "2"

run:
  build-tags: [containers, tools, cluster]
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      # Whether a test can go on after a failure, or compares floats exactly, is its author's call.
      disable: [require-error, float-compare]
    # Imports point one way. Tests may reach further.
    depguard:
      rules:
        service:
          files: ["${base-path}/internal/service/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/internal/cli, desc: imports point down}
        config:
          files: ["${base-path}/internal/config/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/internal/cli, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/service, desc: imports point down}
        loader:
          files: ["${base-path}/loader/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/internal/cli, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/service, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/config, desc: imports point down}
        enforce:
          files: ["${base-path}/internal/engine/enforce/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/internal/cli, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/service, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/config, desc: imports point down}
            - {pkg: github.com/nettb/nettb/loader, desc: imports point down}
        part:
          files: ["${base-path}/internal/engine/part/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/internal/cli, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/service, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/config, desc: imports point down}
            - {pkg: github.com/nettb/nettb/loader, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/engine/enforce, desc: imports point down}
        target:
          files: ["${base-path}/internal/engine/target/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/internal/cli, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/service, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/config, desc: imports point down}
            - {pkg: github.com/nettb/nettb/loader, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/engine/enforce, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/engine/part, desc: imports point down}
        record:
          files: ["${base-path}/internal/engine/record/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/internal/cli, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/service, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/config, desc: imports point down}
            - {pkg: github.com/nettb/nettb/loader, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/engine/enforce, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/engine/part, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/engine/target, desc: imports point down}
        usage:
          files: ["${base-path}/internal/usage/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/internal/cli, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/service, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/config, desc: imports point down}
            - {pkg: github.com/nettb/nettb/loader, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/engine, desc: imports point down}
        subscriber:
          files: ["${base-path}/internal/subscriber/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/internal/cli, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/service, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/config, desc: imports point down}
            - {pkg: github.com/nettb/nettb/loader, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/engine, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/usage, desc: imports point down}
        queue:
          files: ["${base-path}/internal/queue/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/internal/cli, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/service, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/config, desc: imports point down}
            - {pkg: github.com/nettb/nettb/loader, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/engine, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/usage, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/subscriber, desc: imports point down}
        maps:
          files: ["${base-path}/maps/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/internal/cli, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/service, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/config, desc: imports point down}
            - {pkg: github.com/nettb/nettb/loader, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/engine, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/queue, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/usage, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/subscriber, desc: imports point down}
        kernel:
          files: ["${base-path}/internal/kernel/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/internal/cli, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/service, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/config, desc: imports point down}
            - {pkg: github.com/nettb/nettb/loader, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/engine, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/queue, desc: imports point down}
            - {pkg: github.com/nettb/nettb/maps, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/usage, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/subscriber, desc: imports point down}
            - {pkg: github.com/nettb/nettb/bpf, desc: imports point down}
        bottom:
          files: ["${base-path}/{bpf,policy}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb, desc: this is the bottom layer}
        policy:
          files: ["${base-path}/policy/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/cilium/ebpf, desc: policy knows no kernel}
            - {pkg: github.com/vishvananda, desc: policy knows no kernel}
        kubernetes:
          files: ["!${base-path}/{internal/service/kube,cmd/nettb-agent,bench}/**"]
          list-mode: lax
          deny:
            - {pkg: k8s.io, desc: only nettb-agent carries a Kubernetes client}
            - {pkg: github.com/nettb/nettb/internal/service/kube, desc: only nettb-agent carries a Kubernetes client}

  exclusions:
    presets: [std-error-handling, common-false-positives]
    rules:
      # Only the client and its types must document every name.
      - {linters: [revive], text: "^(exported|package-comments):", path-except: "^(policy|loader)/"}
      # A callback's signature is not its own to choose.
      - {linters: [revive], text: "^unused-parameter:"}

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]
