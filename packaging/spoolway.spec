# pack.sh defines `package_version`, and `tree`, the folder that holds the files to pack.

# The binary is stripped already, and may be for another architecture than this host's tools.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
# Old releases of rpm can unpack gzip.
%global _binary_payload w6.gzdio

Name: spoolway
Version: %{package_version}
Release: 1
Summary: Exactly-once log shipper
License: Apache-2.0
Requires: ca-certificates
Requires(post): coreutils, /usr/sbin/groupadd, /usr/sbin/useradd

%description
Takes log lines through a write-ahead log into rolled files in time buckets,
on a local disk, S3 or HDFS. Runs Apache Flume's configs.

%install
cp -a "%{tree}/." "%{buildroot}"

%files
/usr/bin/spoolway
/usr/lib/systemd/system/*
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
/usr/share/spoolway
%doc /usr/share/man/man1/*
%doc /usr/share/doc/spoolway
%dir /etc/spoolway
%config(noreplace) /etc/spoolway/agent.toml

%post
# A script's argument is the number of versions that stay installed. So it is 1 on a first install,
# and 0 on a removal.
if [ "$1" = 1 ]; then
  /usr/share/spoolway/create-user.sh --first-install
fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  # A broken config must not leave the package half installed.
  systemctl try-restart spoolway.service 'spoolway@*.service' || true
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
  systemctl stop spoolway.service 'spoolway@*.service'
  systemctl --quiet disable spoolway.service || true
fi

%postun
# The user and the data folders stay, because the folders may hold undelivered events.
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi
