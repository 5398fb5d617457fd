# yaml-language-server: $schema=../../packaging/nettb.schema.json
#
# A server on a 100 Mbit/s uplink. The LAN is free, backups get 10 Mbit/s,
# and no customer address gets more than 20.
version: 1
limits:
  - target: eth0
    rate: 100mbit
    flow-rate: 20mbit
    per: dst/32,64
    rules:
      - {name: lan, dst: [10.0.0.0/8, "fd00::/8"], exempt: true}
      - {name: backup, proto: tcp, dport: [873, 8000-8100], rate: 10mbit}
