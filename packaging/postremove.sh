#!/bin/sh
# What quotas have used is kept, like the config file, until dpkg purges the package.
if [ "$1" = purge ]; then
  rm -rf /var/lib/nettb /etc/nettb/nettb.yaml.old
fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
fi
