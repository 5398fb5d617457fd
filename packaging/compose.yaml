# nettb beside a container that it limits by its labels. First run make, and on the host mount
# the file system on which limits outlast nettb's own container:
#
#   mkdir -p /run/nettb/bpf && mount -t bpf -o mode=700 bpf /run/nettb/bpf
#
# Where nettb.service runs on the host with --docker, only the labels are needed.
services:
  nettb:
    build:
      context: ..
      dockerfile: packaging/Containerfile
    command: [serve, --docker]
    restart: unless-stopped
    network_mode: host
    pid: host
    cap_add: [NET_ADMIN, SYS_ADMIN, SYS_PTRACE]
    security_opt: ["apparmor=unconfined", "label=disable"]
    volumes:
      - /run/nettb:/run/nettb
      - /var/lib/nettb:/var/lib/nettb
      - /var/run/docker.sock:/var/run/docker.sock

  web:
    image: nginx
    depends_on: [nettb]
    labels:
      nettb.rate: 10mbit
      nettb.ingress.rate: 50mbit
      nettb.exempt: 10.0.0.0/8, fd00::/8
