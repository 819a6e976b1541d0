#!/bin/sh
# Ansible's linters want the collection as a real folder at its proper path, so they get a copy.
set -eu

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
collection=$copy/ansible_collections/stacktidy/cleanup
mkdir -p "$collection"
cp -r .ansible-lint LICENSE README.md CHANGELOG.md docs galaxy.yml meta playbooks plugins requirements.txt roles "$collection"
cd "$collection"
export ANSIBLE_COLLECTIONS_PATH="$copy"

ansible-lint -q
antsibull-docs lint-collection-docs --plugin-docs --skip-rstcheck .
# The other sanity tests download their tools; tests/project/test_modules.py covers what they would.
rm -rf .ansible
version=$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])')
# shellcheck disable=SC2046
ansible-test sanity --local --python "$version" $(printf -- '--test %s ' action-plugin-docs compile empty-init ignores \
  line-endings no-assert no-get-exception no-illegal-filenames no-smart-quotes replace-urlopen shebang symlinks \
  use-argspec-type-path use-compat-six)
