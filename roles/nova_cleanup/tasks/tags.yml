---
# Written by `make generate`.
# It does nothing, but lets --list-tags show these.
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
    - shadow_purge
    - stuck_servers
    - volume_mismatches
    - volume_repair
    - volumes
