#!/usr/bin/env bash
# Packs a binary with the units, the manual and the example configs, and prints each package's path.
# Usage: packaging/pack.sh BINARY FOLDER FORMAT..., where a FORMAT is deb, rpm or tar.
# For a binary that is not this host's, set STRIP to its strip, RUNNER to the command that runs it,
# and DEB_LIBRARIES to the Debian packages that it needs.
set -euo pipefail
umask 022
binary=$(realpath "$1")
mkdir -p "$2"
folder=$(realpath "$2")
shift 2
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/tree

put() { install -D -m 644 /dev/stdin "$1"; }
spoolway() { ${RUNNER:-} "$binary" "$@"; }

# Lays out the files that every format has.
make_tree() {
  local share=$tree/usr/share
  install -D -s --strip-program "${STRIP:-strip}" "$binary" "$tree/usr/bin/spoolway"
  put "$tree/etc/spoolway/agent.toml" <config/agent.toml
  put "$tree/usr/lib/systemd/system/spoolway.service" <systemd/spoolway.service
  packaging/template-unit.sh | put "$tree/usr/lib/systemd/system/spoolway@.service"
  spoolway completions bash | put "$share/bash-completion/completions/spoolway"
  spoolway completions zsh | put "$share/zsh/site-functions/_spoolway"
  spoolway completions fish | put "$share/fish/vendor_completions.d/spoolway.fish"
  spoolway man "$share/man/man1"
  gzip -9n "$share"/man/man1/*
  put "$share/doc/spoolway/copyright" <LICENSE
  cp -r --no-preserve=mode docs "$share/doc/spoolway/docs"
  cp --no-preserve=mode CHANGELOG.md "$share/doc/spoolway/"
  cp -r --no-preserve=mode config "$share/spoolway"
  put "$share/spoolway/java.conf" <systemd/java.conf
  install packaging/create-user.sh "$share/spoolway"
  spoolway schema | put "$share/spoolway/schema.json"
}

# Prints the Debian packages of this host that hold the binary's libraries.
host_libraries() {
  # dpkg-shlibdeps insists on a source package's control file, though it needs nothing from it.
  put "$work/debian/control" </dev/null
  env -C "$work" dpkg-shlibdeps -O tree/usr/bin/spoolway 2>"$work/log" | sed 's/^shlibs:Depends=//' ||
    { cat "$work/log" >&2 && exit 1; }
}

pack_deb() {
  local root=$work/deb package=$folder/spoolway_${version}_$debian_machine.deb libraries
  libraries=${DEB_LIBRARIES:-$(host_libraries)}
  cp -al "$tree" "$root"
  # Debian has other folders for units and for zsh's completions.
  mv "$root/usr/lib" "$root/lib"
  mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
  put "$root/DEBIAN/control" <<END
Package: spoolway
Version: $version
Architecture: $debian_machine
Maintainer: ${DEB_MAINTAINER:-Local build <root@localhost>}
Installed-Size: $(du -sk "$root" | cut -f 1)
Depends: $libraries, ca-certificates, init-system-helpers, passwd
Suggests: libgssapi-krb5-2, default-jre-headless
Section: admin
Priority: optional
Description: exactly-once log shipper
 Takes log lines through a write-ahead log into rolled files in time buckets,
 on a local disk, S3 or HDFS. Runs Apache Flume's configs.
END
  echo /etc/spoolway/agent.toml | put "$root/DEBIAN/conffiles"
  (cd "$root" && find usr lib -type f -exec md5sum {} +) | put "$root/DEBIAN/md5sums"
  install packaging/debian/{postinst,prerm,postrm} "$root/DEBIAN"
  dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$package" >/dev/null
  echo "$package"
}

pack_rpm() {
  # An RPM's version cannot have a dash, and a tilde sorts a pre-release before its release.
  rpmbuild -bb --quiet --target "$machine" --define "_topdir $work/rpm" --define "tree $tree" \
    --define "package_version ${version//-/\~}" packaging/spoolway.spec >"$work/log" 2>&1 ||
    { cat "$work/log" >&2 && exit 1; }
  local built=("$work/rpm/RPMS/$machine"/*.rpm)
  mv "${built[0]}" "$folder"
  echo "$folder/${built[0]##*/}"
}

pack_tar() {
  local name=spoolway-$version-linux-$machine
  tar --create --gzip --file "$folder/$name.tar.gz" --owner 0 --group 0 --sort name \
    --directory "$tree/usr" --transform "s|^\.|$name|" .
  echo "$folder/$name.tar.gz"
}

version=$(spoolway --version | cut -d ' ' -f 2)
case $(LC_ALL=C readelf --file-header "$binary") in
  *X86-64*) machine=x86_64 debian_machine=amd64 ;;
  *AArch64*) machine=aarch64 debian_machine=arm64 ;;
  *) machine=$(uname -m) debian_machine=$(dpkg --print-architecture) ;;
esac
make_tree
for format in "$@"; do
  case $format in
    deb) pack_deb ;;
    rpm) pack_rpm ;;
    tar) pack_tar ;;
    *) echo "unknown format '$format'; name deb, rpm or tar" >&2 && exit 2 ;;
  esac
done
