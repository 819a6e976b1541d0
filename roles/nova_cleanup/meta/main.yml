---
galaxy_info:
  author: The stacktidy.cleanup maintainers
  description: Runs all steps of the Nova cleanup in order, in all cells, and writes reports.
  license: GPL-3.0-or-later
  min_ansible_version: "2.14"
dependencies: []
