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

# Debian starts a server as it installs it, on every address. The lab runs its own, on loopback.
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
  trap '$sudo rm -f "$policy"' EXIT
  trap 'exit 130' INT TERM HUP
  printf '#!/bin/sh\nexit 101\n' | $sudo tee "$policy" >/dev/null
  $sudo chmod 755 "$policy"
fi
enabled() { find /etc/systemd/system -type l -path '*.wants/*' -printf '%f\n' 2>/dev/null | sort -u; }
before=$(enabled)

$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null

# Nor shall they start at the next boot.
for unit in $(enabled | grep -E '^(mariadb|rabbitmq-server|epmd|prometheus|ssh|libvirt[a-z-]*|virt[a-z-]*)\.' || true); do
  echo "$before" | grep -qxF "$unit" || $sudo find /etc/systemd/system -type l -path '*.wants/*' -name "$unit" -delete
done
