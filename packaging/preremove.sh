#!/bin/sh
# dpkg passes "remove" and rpm 0 when the package is going for good; an upgrade keeps the limits.
case $1 in
remove | 0) ;;
*) exit 0 ;;
esac

# No pod can start on a network that names a missing plugin, so the package stays if this fails.
if [ -d /etc/cni/net.d ] && [ -x /opt/cni/bin/nettb-cni ]; then
  /opt/cni/bin/nettb-cni uninstall || exit 1
fi
if [ -d /run/systemd/system ]; then
  systemctl disable --now nettb.service || true
  systemctl stop nettb-network.service || true
fi
# Limits would outlive the only program that can lift them.
if [ -d /run/nettb ]; then
  /usr/bin/nettb clear --all --force || echo "nettb: some limits stay in force until the next boot" >&2
fi
