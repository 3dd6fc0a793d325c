# Real syslog senders. The two packages conflict, and neither is wanted as a service, so they are
# only unpacked.
debian libestr0 libfastjson4 liblognorm5 libglib2.0-0 libivykis0 libjson-c5 libnet1 libwrap0 libpcre3
export SPOOLWAY_SYSLOG=$TOOLS/syslog
if [ ! -x "$SPOOLWAY_SYSLOG/usr/sbin/syslog-ng" ]; then
  mkdir -p "$SPOOLWAY_SYSLOG"
  (
    cd "$SPOOLWAY_SYSLOG" || exit
    apt-get -qq update
    apt-get -qq download rsyslog syslog-ng-core
    dpkg -x rsyslog_*.deb . && dpkg -x syslog-ng-core_*.deb .
    rm ./*.deb
  )
fi
