version: 1
limits:
  - target: eth0
    rate: 100mbit
    burst: 200kB
    queue: 80ms
    peak: 1gbit
    flow-rate: 96mbit
    flow-burst: 64KiB
    per: src/24,64
    max-flows: 5000
    rules:
      - name: lan
        src: [192.168.0.0/16]
        dst: [10.0.0.0/8, 192.0.2.7/32]
        exempt: true
      - name: web
        proto: [tcp, udp]
        sport: [80, 443, 8000-8100]
        dport: [1024-65535]
        mark: 0x10/0xf0
        flow-rate: 1kpps
        flow-burst: 10p
        per: dst
      - name: backup
        dst: ['fd00::/8']
        proto: [253]
        cgroup: /system.slice/backup.service
        rate: 1.5mbit
  - target: eth0
    ingress: true
    rate: 50mbit
    mode: police
    observe: true
  - target: eth1
  - target: wg*
    optional: true
    flow-rate: 1mbit
    flow-queue: 50ms
    mode: leaky
  - target: netns:blue/eth0
    optional: true
    rate: 200pps
  - target: pod:shop/web/net1
    ingress: true
    optional: true
    rate: 1gbit
    mode: shape
