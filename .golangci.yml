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
        policy:
          files: ["${base-path}/policy/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb, desc: policy is the bottom layer}
            - {pkg: github.com/cilium/ebpf, desc: policy knows no kernel}
            - {pkg: github.com/vishvananda, desc: policy knows no kernel}
        bpf:
          files: ["${base-path}/bpf/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb, desc: bpf is the bottom layer}
        datapath:
          files: ["${base-path}/internal/datapath/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/nettb/nettb/bpf
            - github.com/nettb/nettb/policy
            - github.com/nettb/nettb/internal/prune
            - github.com/nettb/nettb/internal/subscriber
            - github.com/nettb/nettb/internal/usage
          deny:
            - {pkg: github.com/nettb/nettb, desc: "datapath stands on bpf, policy, prune, subscriber and usage alone"}
        kernel:
          files: ["${base-path}/internal/{netdev,qdisc,coverage,hook,state,cgroup}/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/nettb/nettb/policy
            - github.com/nettb/nettb/internal/netdev
            - github.com/nettb/nettb/internal/qdisc
          deny:
            - {pkg: github.com/nettb/nettb, desc: this package knows the kernel and nothing of limits}
        queue:
          files: ["${base-path}/{maps,internal/queue}/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/nettb/nettb/bpf
            - github.com/nettb/nettb/policy
            - github.com/nettb/nettb/internal/netdev
            - github.com/nettb/nettb/internal/qdisc
            - github.com/nettb/nettb/internal/datapath
            - github.com/nettb/nettb/internal/queue
          deny:
            - {pkg: github.com/nettb/nettb, desc: this package stands on datapath and the kernel}
        enforce:
          files: ["${base-path}/internal/enforce/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/loader, desc: imports point down}
        part:
          files: ["${base-path}/internal/part/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/loader, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/enforce, desc: imports point down}
        target:
          files: ["${base-path}/internal/target/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/loader, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/enforce, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/part, desc: imports point down}
        record:
          files: ["${base-path}/internal/record/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/loader, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/enforce, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/part, desc: imports point down}
            - {pkg: github.com/nettb/nettb/internal/target, desc: imports point down}
        kubernetes:
          files: ["!${base-path}/{internal/kube,cmd/nettb-agent}/**"]
          list-mode: lax
          deny:
            - {pkg: k8s.io, desc: only nettb-agent carries a Kubernetes client}
            - {pkg: github.com/nettb/nettb/internal/kube, desc: only nettb-agent carries a Kubernetes client}
        features:
          files: ["${base-path}/internal/**", "!${base-path}/internal/{cli,mangen}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/nettb/nettb/internal/cli, desc: the command line is the top layer}

  exclusions:
    presets: [std-error-handling, common-false-positives]
    rules:
      # Only the public API must document every name.
      - {linters: [revive], text: "^(exported|package-comments):", path-except: "^(policy|maps|loader)/"}
      # A callback's signature is not its own to choose.
      - {linters: [revive], text: "^unused-parameter:"}

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]
