#!/usr/bin/env bash
# Unpacks each package, runs the sample job with its binary, and checks that each line arrived once.
# Usage: packaging/package-test.sh [--old-glibc] PACKAGE...
# With --old-glibc, the binaries run on the glibc of packages.sh, and those for ARM under QEMU.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/..")
old_glibc=
[ "$1" != --old-glibc ] || { old_glibc=yes && shift; }
mapfile -t packages < <(realpath "$@")
cd "$repository"
# shellcheck source=packaging/toolchain.sh
source packaging/toolchain.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for package in "${packages[@]}"; do
  rm -rf "$work/root"
  mkdir -p "$work/root/usr"
  cd "$work/root"
  case $package in
    *.deb) dpkg-deb --extract "$package" . ;;
    *.rpm) rpm2archive -n - <"$package" | tar -x ;;
    *) tar -xzf "$package" -C usr --strip-components 1 ;;
  esac
  case $package in
    *_arm64.deb | *aarch64.rpm | *aarch64.tar.gz) machine=aarch64 ;;
    *) machine=x86_64 ;;
  esac
  examples=usr/share/spoolway
  # shellcheck disable=SC2046
  ${old_glibc:+$(runner $machine)} usr/bin/spoolway run --config $examples/quickstart.toml --once >report
  cmp <(sort "$repository"/config/samples/purchases-*.log) \
    <(find usr/share/quickstart-output/lake -name 'transaction_log.*' -exec sort {} +)
  echo "PASSED: ${package##*/}: $(head -n 1 report)"
done
