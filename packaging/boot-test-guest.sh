#!/bin/bash
# Runs inside the guest that boot-test.sh starts: the package's whole life under real systemd.
set -euo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl --no-pager -n 40 -u "spoolway*"' ERR
export SYSTEMD_PAGER='' SYSTEMD_COLORS=0
spool=/var/spool/spoolway/records lake=/srv/flume/record config=/etc/spoolway/agent.toml sent=0

step() { echo "--- $1"; }
eventually() {
  for _ in $(seq 120); do "$@" && return; sleep 1; done
  return 1
}
property() { systemctl show --value -p "$1" spoolway; }
is() { [ "$(property "$1")" = "$2" ]; }
fails() { ! "$@"; }
has() { grep -q "$1" <<<"$("${@:2}")"; }
drop() { seq $((sent + 1)) $((sent + $1)) >"$spool/$sent.log" && sent=$((sent + $1)); }
holds() { find "$1" -type f -not -path "*/_audit/*" -exec cat {} + | sort -n | cmp -s - <(seq "$2"); }

step "install"
dpkg -i /root/spoolway.deb | cat
is ActiveState active
is UnitFileState enabled
test -f /usr/share/man/man1/spoolway.1.gz -a -f /usr/share/bash-completion/completions/spoolway
systemd-analyze verify --man=no spoolway.service
systemd-analyze security --threshold=20 spoolway.service | tail -n 1

step "a file, which is left alone while another user has it open"
exec 3>"$spool/open.log"
seq 1000 >&3
sleep 13
test -f "$spool/open.log"
seq 1001 2000 >&3
exec 3>&-
sent=2000
eventually holds "$lake" $sent
eventually has "2000 published" property StatusText
spoolway status
has "is running" journalctl -u spoolway _TRANSPORT=journal PRIORITY=6
fails runuser -u nobody -- ls /var/lib/spoolway
exec 3<>/dev/tcp/127.0.0.1/9741
printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
has ^process_start_time_seconds cat <&3

step "reload"
pid=$(property MainPID)
sed -i 's/^file_prefix = .*/file_prefix = "reloaded"/' $config
drop 50000
systemctl reload spoolway
drop 1000
eventually holds "$lake" $sent
has reloaded find "$lake"

step "a bad config is refused by a reload, and is not started again and again"
echo 'rol = 1' >>$config
fails systemctl reload spoolway
has 'did you mean' journalctl -u spoolway -p err
is MainPID "$pid"
fails systemctl restart spoolway
sleep 5
is ActiveState failed
is NRestarts 0
sed -i '$d' $config
systemctl start spoolway

step "kill -9 in mid-flow"
pid=$(property MainPID) before=("$lake"/[0-9]*/*/*)
drop 1000000
# No pause between looks, or it would be over.
until now=("$lake"/[0-9]*/*/*) && ((${#now[@]} > ${#before[@]})); do :; done
kill -9 "$pid"
now=("$lake"/[0-9]*/*/*)
echo "killed with $((${#now[@]} - ${#before[@]})) of 1000 objects published"
test $((${#now[@]} - ${#before[@]})) -lt 1000
eventually is NRestarts 1
eventually holds "$lake" $sent

step "the watchdog"
mkdir -p /etc/systemd/system/spoolway.service.d
printf '[Service]\nWatchdogSec=8\n' >/etc/systemd/system/spoolway.service.d/watchdog.conf
systemctl daemon-reload
systemctl restart spoolway
sleep 12
is NRestarts 0
kill -STOP "$(property MainPID)"
eventually is NRestarts 1
rm /etc/systemd/system/spoolway.service.d/watchdog.conf

step "a second agent, with a drop-in for its folders and a file for its secrets"
install -d -o spoolway -g spoolway /data/in /data/out /etc/systemd/system/spoolway@web.service.d
printf '[Service]\nReadWritePaths=/data/in /data/out\n' >/etc/systemd/system/spoolway@web.service.d/folders.conf
echo PREFIX=from-the-environment | install -m 600 /dev/stdin /etc/spoolway/web.env
# shellcheck disable=SC2016
sed -e 's|/var/lib/spoolway|&-web|; s|9741|9742|; s|"reloaded"|"${env:PREFIX}"|' \
  -e "s|$spool|/data/in|; s|$lake|/data/out|" $config >/etc/spoolway/web.toml
systemctl daemon-reload
systemctl start spoolway@web
seq 1000 >/data/in/a.log
eventually holds /data/out 1000
has from-the-environment find /data/out
systemctl reload spoolway@web

step "a drop-in for a low port, and for a key that only root can read"
openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost \
  -keyout /etc/ssl/private/key.pem -out /etc/spoolway/cert.pem 2>/dev/null
cat >/etc/systemd/system/spoolway@web.service.d/listen.conf <<'END'
[Service]
AmbientCapabilities=CAP_NET_BIND_SERVICE
CapabilityBoundingSet=CAP_NET_BIND_SERVICE
LoadCredential=key.pem:/etc/ssl/private/key.pem
END
cat >>/etc/spoolway/web.toml <<'END'
[sources.lines]
type = "netcat"
listen = 514
channels = ["records"]
tls = { cert = "cert.pem", key = "${env:CREDENTIALS_DIRECTORY}/key.pem" }
END
systemctl daemon-reload
systemctl restart spoolway@web
systemctl reload spoolway@web
{ seq 1001 2000 && sleep 5; } | openssl s_client -connect 127.0.0.1:514 >/dev/null 2>&1
eventually holds /data/out 2000
spoolway status --config /etc/spoolway/web.toml

step "a Java plugin below /home, which needs the drop-in that the error names"
systemctl stop spoolway@web
sed -i '/^\[sources.lines]/,$d' /etc/spoolway/web.toml
cat >>/etc/spoolway/web.toml <<'END'
[[sources.records.interceptors]]
type = "java"
class = "org.apache.flume.interceptor.SearchAndReplaceInterceptor$Builder"
properties = { searchPattern = "x", replaceString = "0" }
[java]
home = "/home/flume/java"
flume_home = "/home/flume"
END
fails systemctl start spoolway@web
test "$(systemctl show --value -p ExecMainStatus spoolway@web)" = 2
journalctl -u spoolway@web -o cat | grep /usr/share/spoolway/java.conf
cp /usr/share/spoolway/java.conf /etc/systemd/system/spoolway@web.service.d/
systemctl daemon-reload
systemctl start spoolway@web
seq 2001 3000 | tr 0 x >/data/in/b.log
eventually holds /data/out 3000

step "an upgrade keeps the config and the undelivered events"
chmod -R a-w "$lake"
drop 1000
eventually fails spoolway status >/dev/null
printf '\nshutdown_timeout = "1s"\n' | cat - $config | install -m 644 /dev/stdin $config.new
mv $config.new $config
systemctl reload spoolway
pid=$(property MainPID)
dpkg -i /root/spoolway.deb | cat
fails is MainPID "$pid"
grep -q reloaded $config
chmod -R u+w "$lake"
eventually holds "$lake" $sent
systemctl is-active spoolway@web

step "purge"
dpkg --purge spoolway | cat
fails systemctl is-active spoolway spoolway@web
test -d /var/lib/spoolway/channels/records
holds "$lake" $sent
echo "PASSED: $sent lines, each once"
