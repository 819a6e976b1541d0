"""Refuses an ansible-core that is too old, before any code loads that could fail on it in a less clear way."""

from ansible import release
from ansible.errors import AnsibleError

from ..module_utils._base.oldest_ansible import why_too_old

if _problem := why_too_old(release.__version__):
    raise AnsibleError(_problem)
