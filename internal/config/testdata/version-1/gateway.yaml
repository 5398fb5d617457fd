# yaml-language-server: $schema=../../packaging/nettb.schema.json
#
# A VPN gateway: each peer of each WireGuard interface gets 25 Mbit/s down and
# 5 up, and the management network is free in both directions.
version: 1

x-management: &management
  - 10.255.0.0/24
  - "fd00:ff::/64"
x-tunnels: &tunnels
  target: "wg*"
  optional: true
  max-flows: 65536

limits:
  - <<: *tunnels
    flow-rate: 25mbit
    per: dst
    rules:
      - {name: management, src: *management, exempt: true}

  - <<: *tunnels
    ingress: true
    flow-rate: 5mbit
    per: src
    rules:
      - {name: management, dst: *management, exempt: true}
      - {name: ping, proto: [icmp, icmpv6], flow-rate: 20pps, flow-burst: 40p}
