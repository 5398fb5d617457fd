# make dist stages the files under build/ARCH/root, and sets ARCH and VERSION.
name: nettb
arch: ${ARCH}
version: ${VERSION}
section: net
priority: optional
maintainer: The nettb authors
homepage: https://github.com/nettb/nettb
license: MIT
description: |
  Bandwidth shaper for interfaces and containers, in eBPF
  nettb limits traffic per interface, container, pod, rule or flow with token
  and leaky buckets. Limits live in the kernel and hold without a daemon.

contents:
  - {src: "build/${ARCH}/root/usr/bin/", dst: /usr/bin, expand: true}
  - {src: "build/${ARCH}/root/usr/lib/", dst: /usr/lib, expand: true}
  - {src: "build/${ARCH}/root/usr/share/", dst: /usr/share, expand: true}
  - {src: "build/${ARCH}/root/opt/", dst: /opt, expand: true}
  - {src: packaging/nettb.yaml, dst: /etc/nettb/nettb.yaml, type: config|noreplace, file_info: {mode: 0644}}
  # Debian's zsh looks here, and not in /usr/share/zsh/site-functions.
  - {src: ../site-functions/_nettb, dst: /usr/share/zsh/vendor-completions/_nettb, type: symlink, packager: deb}
  - {dst: /etc/nettb, type: dir}
  - {dst: /var/lib/nettb, type: dir, file_info: {mode: 0700}}
  - {dst: /usr/share/nettb, type: dir}
  - {dst: /usr/share/doc/nettb, type: dir}
  - {dst: /usr/share/doc/nettb/docs, type: dir}
  - {dst: /usr/share/doc/nettb/docs/img, type: dir}

scripts:
  postinstall: packaging/postinstall.sh
  preremove: packaging/preremove.sh
  postremove: packaging/postremove.sh
