---
_nova_cleanup_schedule_unit: "{{ nova_cleanup_schedule_unit_dir }}/{{ nova_cleanup_schedule_name }}"
_nova_cleanup_schedule_file: "{{ nova_cleanup_schedule_config_dir }}/{{ nova_cleanup_schedule_name }}.yml"
_nova_cleanup_schedule_policy: "{{ nova_cleanup_schedule_config_dir }}/policy.d/{{ nova_cleanup_schedule_name }}.conf"
_nova_cleanup_schedule_find:
  - sh
  - -c
  - >-
    command -v "$0" || { echo "$0 is not on this host, so the timer could not run the cleanup.
    Install ansible-core, or set nova_cleanup_schedule_ansible_playbook." >&2; exit 1; }
  - "{{ nova_cleanup_schedule_ansible_playbook }}"
_nova_cleanup_schedule_as_service:
  - sh
  - -c
  - >-
    set -- env -i "HOME=$(getent passwd "$0" | cut -d: -f6)" PATH=/usr/bin:/bin LC_ALL=C.UTF-8 "$@";
    [ "$(id -un)" = "$0" ] || set -- /sbin/runuser -u "$0" -- "$@"; exec "$@"
  - "{{ nova_cleanup_schedule_user }}"
_nova_cleanup_schedule_pairs: "{{ nova_cleanup_schedule_environment.items() | map('join', '=') | list }}"
_nova_cleanup_schedule_probe:
  - "{{ _nova_cleanup_schedule_command.stdout }}"
  - --syntax-check
  - stacktidy.cleanup.{{ nova_cleanup_schedule_playbook }}
