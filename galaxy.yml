---
namespace: stacktidy
name: cleanup
version: 2.0.0
readme: README.md
authors:
  - The stacktidy.cleanup maintainers
description: Finds and removes what OpenStack Nova leaves behind, in every cell, without harming live servers.
license:
  - GPL-3.0-or-later
tags: [cloud, database, infrastructure, nova, openstack]
dependencies: {}
build_ignore:
  - ".*"
  - "*__pycache__*"
  - "*.tar.gz"
  - CONTRIBUTING.md
  - Makefile
  - pyproject.toml
  - tests
  - tools
