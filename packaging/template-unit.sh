#!/bin/sh
# Prints spoolway@.service, which differs from spoolway.service only in its names.
exec sed -e 's|^Description=.*|& (%i)|' \
  -e 's|/etc/spoolway/agent\.|/etc/spoolway/%i.|' \
  -e 's|^StateDirectory=.*|&-%i|' \
  "$(dirname "$0")/../systemd/spoolway.service"
