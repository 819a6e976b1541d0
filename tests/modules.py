"""Runs a module in a test, and checks what must be true of every run."""

from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.catalog import ALL_KINDS

from tests.lab.commands import finish_module, start_module, succeeded
from tests.lab.forked import run_module


class Modules:
    """A subclass provides `defaults(module)`, and `state()`, which returns everything that a module could change."""

    def start(self, module, env=None, prefix=(), **options):
        return start_module(f"nova_{module}", {**self.defaults(module), **options}, env, prefix)

    def attempt(self, module, **options):
        if "env" in options or "prefix" in options:
            return finish_module(self.start(module, **options))
        result = run_module(f"nova_{module}", {**self.defaults(module), **options})
        assert {finding["kind"] for finding in result.get("findings", ())} <= set(ALL_KINDS), "It cannot be accepted"
        return result

    def run(self, module, **options):
        return succeeded(self.attempt(module, **options))

    def fail(self, module, **options):
        result = self.attempt(module, **options)
        assert result.get("failed"), result
        return result

    def converge(self, module, **options):
        """Run in check mode, for real, and for real again.

        The first run must predict the second, and the third must change nothing.
        """
        before = self.state()
        preview = self.run(module, check_mode=True, **options)
        assert self.state() == before
        result = self.run(module, **options)
        after = self.state()
        assert result["changed"] == preview["changed"] == (after != before)
        assert predicted(preview["counts"]) == result["counts"]
        assert [cell.get("tables") for cell in preview.get("cells", ())] == [
            c.get("tables") for c in result.get("cells", ())
        ]
        assert not self.run(module, **options)["changed"]
        assert self.state() == after
        return result


def disk_full_at(size):
    """Return the prefix that limits each file's size. Python would cache bytecode cut short, and break later runs."""
    return ("env", "PYTHONDONTWRITEBYTECODE=1", "prlimit", f"--fsize={size}")


def predicted(counts):
    return {**counts, "done": counts["planned"], "planned": 0} if "planned" in counts else counts
