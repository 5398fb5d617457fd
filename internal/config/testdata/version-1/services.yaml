# yaml-language-server: $schema=../../packaging/nettb.schema.json
#
# A host that runs services and containers.
version: 1
limits:
  # SSH stays free. A systemd service and marked traffic get caps of their own.
  - target: eth0
    rate: 900mbit
    rules:
      - name: ssh
        proto: tcp
        sport: 22
        exempt: true
      - name: nightly-backup
        cgroup: system.slice/backup.service
        rate: 5MB/s
      - name: bulk
        mark: 0x10/0xf0
        rate: 200mbit
        burst: 100ms

  # What the container sends, and what it receives.
  - target: container:web
    optional: true
    rate: 200mbit
  - target: container:web
    optional: true
    ingress: true
    rate: 50mbit

  # A trial: count what 10 Mbit/s would drop, and drop nothing.
  - target: netns:staging/veth0
    optional: true
    rate: 10mbit
    mode: police
    observe: true
