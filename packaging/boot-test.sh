#!/usr/bin/env bash
# Boots Debian in QEMU, with no network, and runs boot-test-guest.sh on the package there.
# Usage: packaging/boot-test.sh PACKAGE.deb. Needs root, debootstrap, qemu-system-x86, a JDK,
# and the jars of .ci/setup/java.sh.
# ACCEL=kvm is faster where KVM works.
set -euo pipefail
package=$(realpath "$1")
cd "$(dirname "$0")/.."
jars=${SPOOLWAY_JARS:?source .ci/tools.sh and .ci/setup/java.sh first}
system=${SYSTEM:-target/boot-test-system}
if [ ! -d "$system" ]; then
  rm -rf "$system.new"
  debootstrap --variant=minbase --include=systemd,systemd-sysv,udev,dbus,linux-image-cloud-amd64,ca-certificates \
    bookworm "$system.new"
  mv "$system.new" "$system"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$package" "$system/root/spoolway.deb"
cp packaging/boot-test-guest.sh "$system/root/test.sh"
flume=$system/home/flume
rm -rf "$flume"
jlink --add-modules java.se,jdk.unsupported --output "$flume/java"
cp -r "$jars/flume-old" "$flume/lib"
cat >"$system/etc/systemd/system/boot-test.service" <<'END'
[Unit]
Wants=multi-user.target
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=/bin/bash -c 'bash /root/test.sh >/dev/ttyS1 2>&1'
END
mkfs.ext4 -q -d "$system" "$work/disk" 3G >/dev/null

timeout 2400 qemu-system-x86_64 -accel "${ACCEL:-tcg}" -cpu max -m 1024 -nic none -display none -no-reboot \
  -kernel "$system"/boot/vmlinuz-* -initrd "$system"/boot/initrd.img-* \
  -append 'root=/dev/vda rw quiet panic=-1 console=ttyS0 systemd.unit=boot-test.service' \
  -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" \
  -serial "file:$work/console" -serial stdio </dev/null | tee "$work/report" || true
grep -q '^PASSED' "$work/report" || { tail -n 30 "$work/console"; exit 1; }
