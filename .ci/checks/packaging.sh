# The quick part. packaging/boot-test.sh and packaging/install-test.sh are run by hand, as
# is packaging/packages.sh. The image and the chart are tested in tests/ops/chart.rs.
set -euo pipefail
shellcheck --external-sources packaging/*.sh packaging/debian/*
systemd-analyze security --offline=true --threshold=20 systemd/spoolway.service | tail -n 1

unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
# The tests before this have built it, with every feature.
binary=${CARGO_TARGET_DIR:-target}/debug/spoolway
deb=$(packaging/deb.sh "$binary")
packaging/pack.sh "$binary" "$unpacked/others" rpm tar >/dev/null
packaging/package-test.sh "$deb" "$unpacked"/others/*
dpkg-deb --extract "$deb" "$unpacked"
cd "$unpacked"
usr/bin/spoolway check --config etc/spoolway/agent.toml
grep -q 'config /etc/spoolway/%i.toml' lib/systemd/system/spoolway@.service
grep -qx MemoryDenyWriteExecute=no usr/share/spoolway/java.conf
zgrep -q watch usr/share/man/man1/spoolway-status.1.gz
bash -c 'source usr/share/bash-completion/completions/spoolway && complete -p spoolway'
