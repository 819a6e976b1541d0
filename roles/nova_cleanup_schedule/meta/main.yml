---
galaxy_info:
  author: The stacktidy.cleanup maintainers
  description: Installs or removes a systemd timer for the cleanup.
  license: GPL-3.0-or-later
  min_ansible_version: "2.14"
dependencies: []
