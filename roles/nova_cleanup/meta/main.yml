---
galaxy_info:
  author: The stacktidy.cleanup maintainers
  description: Runs the whole cleanup in order, across cells, and reports on it.
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
