#!/bin/sh
# Installing starts and enables nothing. An upgrade restarts the service if it is running.
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
  systemctl try-restart nettb.service || true
fi
