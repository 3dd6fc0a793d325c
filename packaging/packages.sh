#!/usr/bin/env bash
# Builds a .deb, an RPM and a tarball for each architecture into target/packages, and prints their
# paths. The binaries need only glibc 2.17, and so leave out Kafka, which needs the host's OpenSSL.
# Usage: packaging/packages.sh [x86_64] [aarch64]. The default is both.
# Needs an x86-64 host with micromamba, dpkg-deb, rpmbuild and qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=packaging/toolchain.sh
source packaging/toolchain.sh
(($#)) || set -- x86_64 aarch64

for machine in "$@"; do
  case $machine in
    x86_64 | aarch64) ;;
    *) echo "unknown architecture '$machine'; name x86_64 or aarch64" >&2 && exit 2 ;;
  esac
done
install_toolchain

for machine in "$@"; do
  triple=$machine-unknown-linux-gnu
  tools=$toolchain/bin/$machine-conda-linux-gnu
  env "CC_${triple//-/_}=$tools-gcc" "AR_${triple//-/_}=$tools-ar" "RUSTC=$toolchain/bin/rustc" \
    "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$toolchain/bin/x86_64-conda-linux-gnu-gcc" \
    "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=$toolchain/bin/aarch64-conda-linux-gnu-gcc" \
    "$toolchain/bin/cargo" build --release --locked --target "$triple" --target-dir "$target/portable"

  # conda's compiler makes a binary look for libraries in the toolchain's folder first, which on
  # another host could belong to anyone.
  binary=$target/portable/spoolway-$machine
  "$toolchain/bin/patchelf" --remove-rpath --output "$binary" "$target/portable/$triple/release/spoolway"
  STRIP=$tools-strip RUNNER=$(runner "$machine") DEB_LIBRARIES="libc6 (>= $glibc), libgcc-s1 | libgcc1" \
    packaging/pack.sh "$binary" "$target/packages" deb rpm tar
done
