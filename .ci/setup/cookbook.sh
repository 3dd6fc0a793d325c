# Real writers of logs. None is wanted as a service, so they are only unpacked.
debian libapr1 libaprutil1 libglib2.0-0 libmicrohttpd12 libpcre2-8-0 systemd
export SPOOLWAY_WRITERS=$TOOLS/writers
if [ ! -x "$SPOOLWAY_WRITERS/usr/bin/conmon" ]; then
  mkdir -p "$SPOOLWAY_WRITERS"
  (
    cd "$SPOOLWAY_WRITERS" || exit
    apt-get -qq update
    apt-get -qq download nginx apache2-bin systemd-journal-remote conmon
    for package in nginx apache2-bin systemd-journal-remote conmon; do
      dpkg -x "$package"_*.deb .
    done
    rm ./*.deb
  )
fi

# Programs that print stack traces.
command -v go >/dev/null || debian golang-go
command -v node >/dev/null || debian nodejs
command -v ruby >/dev/null || debian ruby
