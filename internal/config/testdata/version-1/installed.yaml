# yaml-language-server: $schema=/usr/share/nettb/nettb.schema.json
#
# The limits that nettb.service keeps in force. After a change: systemctl reload nettb
version: 1
limits:
#  - target: eth0
#    rate: 100mbit
#    flow-rate: 20mbit
#    rules:
#      - {name: lan, dst: [10.0.0.0/8, "fd00::/8"], exempt: true}
#      - {name: backup, cgroup: /system.slice/backup.service, rate: 10mbit}
#
#  - target: "wg*"
#    rate: 20mbit
#
#  - target: container:web
#    ingress: true
#    rate: 50mbit
