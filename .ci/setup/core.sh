cargo fmt --version >/dev/null 2>&1 || rustup component add rustfmt
cargo clippy --version >/dev/null 2>&1 || rustup component add clippy
debian ca-certificates e2fsprogs iproute2 mount strace util-linux
conda minio-server minio
