# shellcheck shell=bash
# The compilers and the old glibc with which the portable packages are built and tested. Source this
# file at the top of the repository.

glibc=2.17
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
toolchain=${SPOOLWAY_TOOLCHAIN:-$target/toolchain}

install_toolchain() {
  [ -x "$toolchain/bin/patchelf" ] ||
    micromamba create -q -y -p "$toolchain" -c conda-forge rust=1.94 rust-std-aarch64-unknown-linux-gnu \
      gcc_impl_linux-{64,aarch64} sysroot_linux-{64,aarch64}=$glibc patchelf >&2
}

# runner MACHINE: prints the command that runs a binary for MACHINE on the old glibc.
runner() {
  local root=$toolchain/$1-conda-linux-gnu/sysroot libgcc
  libgcc=$(dirname "$("$toolchain/bin/$1-conda-linux-gnu-gcc" -print-file-name=libgcc_s.so.1)")
  case $1 in
    x86_64) echo "$root/lib64/ld-linux-x86-64.so.2 --library-path $root/lib64:$libgcc" ;;
    aarch64) echo "qemu-aarch64 -L $root -E LD_LIBRARY_PATH=$libgcc" ;;
  esac
}
