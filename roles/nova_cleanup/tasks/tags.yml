---
# Written by `make generate`.
# It does nothing, but lets --list-tags show these.
- name: Pick the steps by their tags
  ansible.builtin.meta: noop
  tags:
    - allocations
    - archive
    - cloud
    - database
    - deleted_projects
    - history_trim
    - mapping_purge
    - mapping_repair
    - port_preserve
    - ports
    - shadow_purge
    - volume_mismatches
    - volumes
