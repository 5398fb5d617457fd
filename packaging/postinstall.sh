#!/bin/sh
# A fresh install enables the service: dpkg passes "configure" and no earlier version, and rpm 1.
# An upgrade leaves that as it is, and restarts the service if it is running.
case "$1 $2" in
"configure " | "1 ") action=start && { systemctl enable nettb.service || true; } ;;
*) action=try-restart ;;
esac
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
  systemctl "$action" nettb.service || true
fi
