# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Written by `make generate`."""

from __future__ import annotations

from ..plugin_utils._step import StepAction


class ActionModule(StepAction):
    pass
