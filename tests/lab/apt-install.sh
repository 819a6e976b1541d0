#!/bin/sh
# Install those of the named Debian packages that are missing, and leave none of their services running.
set -eu

missing=
for package; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing with ${sudo:+sudo }apt-get:$missing"

# Debian enables a server for the next boot. This takes that back, and leaves systemd's own units alone.
enabled() {
  find /etc/systemd/system -type l \( -path '*.wants/*' -o -path '*.requires/*' \) 2>/dev/null || true
  find /etc/rc[2-5S].d -name 'S*' 2>/dev/null || true
}
before=$(enabled)
disable() {
  for link in $(enabled | grep -vxF "$before" || true); do
    case $link in
      /etc/rc*) $sudo update-rc.d "${link##*/S[0-9][0-9]}" disable >/dev/null ;;
      *) dpkg-query -L systemd 2>/dev/null | grep -qF "/${link##*/}" || $sudo rm -f "$link" ;;
    esac
  done
}

# Debian starts a server as it installs it, on every address. The lab runs its own, on loopback.
policy=/usr/sbin/policy-rc.d
ours=
trap '[ -z "$ours" ] || $sudo rm -f "$policy"; disable' EXIT
trap 'exit 130' INT TERM HUP
if [ ! -e "$policy" ]; then
  ours=yes
  printf '#!/bin/sh\nexit 101\n' | $sudo tee "$policy" >/dev/null
  $sudo chmod 755 "$policy"
fi

$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
