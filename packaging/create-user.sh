#!/bin/sh
# Creates the user spoolway and its data folder. With --first-install, it also creates the folders
# that the shipped config names.
set -e
getent group spoolway >/dev/null || groupadd --system spoolway
getent passwd spoolway >/dev/null ||
  useradd --system --gid spoolway --home-dir /var/lib/spoolway --shell /usr/sbin/nologin spoolway

# A folder that is there already keeps its owner and mode.
folder() { [ -e "$2" ] || install -d -o spoolway -g spoolway -m "$1" "$2"; }
folder 700 /var/lib/spoolway
if [ "$1" = --first-install ]; then
  # Producers join the group to write here.
  folder 2775 /var/spool/spoolway
  folder 2775 /var/spool/spoolway/records
  folder 755 /srv/flume/record
fi
