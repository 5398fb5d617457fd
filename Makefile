VERSION ?= $(shell sed -n 's/^const release = "\(.*\)"/\1/p' internal/cli/version.go)
COMMIT ?= $(shell test -e .git && git describe --always --dirty --abbrev=12 --exclude '*')
PREFIX ?= /usr/local
SYSCONFDIR ?= /etc
CNIDIR ?= /opt/cni/bin

export CGO_ENABLED := 0
export NETTB_TEST_BIN := $(CURDIR)/bin
export PKG RUN DESTDIR PREFIX SYSCONFDIR CNIDIR

stamp = -X github.com/nettb/nettb/internal/cli.version=$(VERSION) -X github.com/nettb/nettb/internal/cli.commit=$(COMMIT)
sources = find . \( -name .git -o -path ./build \) -prune -o -type f \( $(1) \) -print
c_files = $(shell $(call sources,-name '*.[ch]'))
go_files = $(shell $(call sources,-name '*.go'))
shell_files = $(shell $(call sources,-name '*.sh' -o -path './scripts/*' -o -path ./.ci/run))

.PHONY: build demo test test-race test-kernels test-containers test-tools test-cluster check generate manifest format bench share install dist clean help

build: ## Build nettb, nettb-cni and nettb-agent in bin/
	go build -ldflags '$(stamp)' -o bin/ ./cmd/...

demo: build ## Show limits at work, in throwaway namespaces
	@scripts/as-root bin/nettb demo

test: build ## Run the tests on this kernel (PKG=./maps RUN=TestName picks some)
	@scripts/provision test
	@scripts/test-host

# The tests that kill a command at each of its steps would start it thousands of times.
# The suites that are left out run one short command after another. Of test/e2e, the service's tests do not.
# internal/config, internal/line and policy start no goroutine.
RACE_PKG = $(shell go list ./... | grep -vE "/(test/(devices|e2e|faults|model|released)|internal/(config|line)|policy)")
RACE = CGO_ENABLED=1 GOFLAGS=-race GORACE='halt_on_error=1 atexit_sleep_ms=0' NETTB_TEST_BIN=$(CURDIR)/build/race

test-race: ## Run most of those tests, and the programs that they start, with the race detector
	@scripts/provision test
	CGO_ENABLED=1 go build -race -o build/race/ ./cmd/nettb ./cmd/nettb-cni
	@PKG='$(or $(PKG),$(RACE_PKG))' LOGS=race $(RACE) scripts/test-host
	@[ -n '$(PKG)$(RUN)' ] || PKG=./test/e2e RUN='Serve|Service' LOGS=race-service $(RACE) scripts/test-host

test-kernels: build ## Run the privileged tests under Linux 6.1 and 6.12 in QEMU
	@scripts/provision test kernels
	@scripts/test-kernels

test-containers: build ## Test with Docker, Podman and the standard CNI plugins
	@scripts/provision containers
	@scripts/test-host containers

test-tools: build ## Test with iperf3, tcpdump, Prometheus, systemd and tmux
	@scripts/provision tools
	@scripts/test-host tools

test-cluster: build ## Test the agent and the chart on a real Kubernetes cluster
	@scripts/fetch-cluster >/dev/null
	@scripts/provision cluster
	@scripts/render-manifest | diff packaging/daemonset.yaml - || { echo 'packaging/daemonset.yaml is not the chart: run make manifest'; exit 1; }
	@GOFLAGS=-parallel=8 NETTB_TEST_CLUSTER=$$(scripts/fetch-cluster) scripts/test-host cluster

check: ## Lint, and check formatting and generated files
	@scripts/provision check
	@echo gofmt -l; unformatted=$$(gofmt -l $(go_files)) && test -z "$$unformatted" || { echo "$$unformatted"; exit 1; }
	clang-format-19 --dry-run --Werror $(c_files) </dev/null
	shellcheck $(shell_files)
	go mod tidy -diff
	scripts/check-generated
	go vet -tags containers,tools,cluster ./...
	scripts/tool golangci-lint run

generate: ## Rebuild the BPF objects and their Go bindings
	@scripts/provision generate
	go generate ./...

manifest: ## Render packaging/daemonset.yaml from the Helm chart
	mkdir -p build && scripts/render-manifest >build/daemonset.yaml && mv build/daemonset.yaml packaging/

format: ## Format the Go and C sources
	@scripts/provision check
	@gofmt -w $(go_files)
	@clang-format-19 -i $(c_files)

bench: build ## Measure accuracy and speed beside other limiters (ARGS='[flags] [SUITE...]')
	@scripts/provision bench
	go build -o build/bench ./bench
	@scripts/as-root build/bench $(ARGS)

# Man pages and completions, which are the same for every architecture.
share: build
	rm -rf build/share && mkdir -p build/share/man
	go run -ldflags '$(stamp)' ./internal/cli/mangen build/share/man
	gzip -9 --no-name build/share/man/*
	for shell in bash fish zsh; do bin/nettb completion $$shell >build/share/completion.$$shell || exit; done

install: share ## Install under PREFIX (/usr/local), or stage under DESTDIR
	scripts/install bin

dist: dist-amd64 dist-arm64 ## Build static binaries, .deb and .rpm for amd64 and arm64 in dist/
	cd dist && sha256sum nettb* >SHA256SUMS

dist-%: share
	rm -rf build/$* && mkdir -p dist
	GOOS=linux GOARCH=$* go build -trimpath -ldflags '-s -w $(stamp)' -o build/$*/bin/ ./cmd/nettb ./cmd/nettb-cni
	for name in nettb nettb-cni; do cp build/$*/bin/$$name dist/$$name-linux-$* || exit; done
	DESTDIR=build/$*/root PREFIX=/usr SYSCONFDIR=/etc CNIDIR=/opt/cni/bin scripts/install build/$*/bin
	for format in deb rpm; do \
		ARCH=$* VERSION=$(VERSION) scripts/tool nfpm package -f packaging/nfpm.yaml -p $$format -t dist/ || exit; \
	done

clean: ## Remove what the other targets made
	rm -rf bin build dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' Makefile
