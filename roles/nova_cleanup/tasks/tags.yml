---
# Written by `make generate`.
# This task does nothing. It exists so that --list-tags shows these tags.
- name: Pick the steps by their tags
  ansible.builtin.meta: noop
  tags:
    - allocation_repair
    - allocations
    - archive
    - cloud
    - database
    - deleted_projects
    - guests
    - history_trim
    - host_cleanup
    - mapping_purge
    - mapping_repair
    - migrations
    - port_preserve
    - ports
    - purge
    - server_repair
    - shadow_purge
    - snapshots
    - stuck_servers
    - volume_mismatches
    - volume_repair
    - volumes
