#!/usr/bin/env bash
# Writes the image's only layer: the binary, this host's libraries that it needs, the certificate
# authorities, and the shipped config with its folders. There is no shell.
# Usage: packaging/image-layer.sh BINARY LAYER.tar
set -euo pipefail
umask 022
repository=$(dirname "$0")/..
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root user=65532

install -D -s "$1" "$root/usr/bin/spoolway"
ldd "$1" | grep -o '/[^ ]*' | while read -r library; do
  install -D "$library" "$root$library"
done
install -D -m 644 -t "$root/etc/ssl/certs" /etc/ssl/certs/ca-certificates.crt
# The Kafka client's OpenSSL looks for the authorities under this name.
mkdir -p "$root/usr/lib/ssl"
ln -s /etc/ssl/certs/ca-certificates.crt "$root/usr/lib/ssl/cert.pem"
install -D -m 644 -t "$root/etc/spoolway" "$repository/config/agent.toml"
install -D -m 644 "$repository/LICENSE" "$root/usr/share/doc/spoolway/copyright"
printf '%s\n' root:x:0:0::/: "spoolway:x:$user:$user::/var/lib/spoolway:" >"$root/etc/passwd"
printf '%s\n' root:x:0: "spoolway:x:$user:" >"$root/etc/group"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
install -d -m 1777 "$root/tmp"

# tar sets the owners, so that this script needs no root.
writable=(./var/lib/spoolway ./var/spool/spoolway/records ./srv/flume/record)
mkdir -p "${writable[@]/#/$root/}"
tar --create --file "$2" --directory "$root" --numeric-owner --owner 0 --group 0 --sort name \
  "${writable[@]/#/--exclude=}" .
tar --append --file "$2" --directory "$root" --numeric-owner --owner $user --group $user "${writable[@]}"
