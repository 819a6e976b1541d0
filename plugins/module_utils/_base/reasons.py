"""Why a finding is not fixed, or a server's rows are kept. `make generate` writes docs/reason-codes.md from this."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


def _waits(gist: str, what_to_do: str = "Do nothing. A later run looks at it again.") -> tuple[bool, str, str]:
    """A later run handles it, or the operator asked for it."""
    return (False, gist, what_to_do)


def _needs(gist: str, what_to_do: str) -> tuple[bool, str, str]:
    return (True, gist, what_to_do)


class Code(Enum):
    """A result has the name in lower case. Users' playbooks test it, so never rename one."""

    # The limits of a run
    ACCEPTED = _waits("You have accepted it", "Do nothing, until you remove its entry from `nova_cleanup_accepted`.")
    EXCLUDED = _waits("The server or its project is held", "Do nothing, until you end the hold.")
    TOO_RECENT = _waits("It is too recent")
    CAME_BACK = _waits("It was unarchived", "Do nothing. Its age counts from that day.")
    OUT_OF_TIME = _waits("The sweep ran out of time")
    STOPPED = _waits("An error stopped the sweep", "Fix the error that the run reports.")
    NO_AGE = _needs("Its age is not known", "Run with an age of 0 for this server.")
    NOT_ASKED = _needs("This repair is switched off", "Set the variable that the reason names.")
    OVER_CAP = _needs("There are too many findings", "Review them, then raise `nova_cleanup_max_changes`.")

    # Is the server really gone?
    UNKNOWN = _needs("Nova has no record of this server", "If it is gone, set `nova_cleanup_include_unknown`.")
    DOUBT = _needs("The server may still be alive", "Check that the cell's URL leads to the right database.")
    GUEST_MAY_RUN = _needs("Its guest may still run", "Let the role ask the hypervisors, or look with virsh.")
    GUEST_EXISTS = _needs("Its guest still exists", "Deal with the guest first.")
    WITNESS = _needs(
        "A second source, such as Nova's API or libvirt, does not confirm our evidence",
        "The finding's reason names that source. Check it, and run again.",
    )
    REVIVED = _needs("It is alive, but rows that it needs are marked deleted or gone", "Restore those rows.")
    ALSO_ALIVE = _needs("It is alive, but also has an archived row", "Delete that row if you do not need it.")
    HAS_SHARE = _needs("Nova has not released its Manila share", "Remove the share's access rule.")

    # What happened at the write
    GONE = _waits("The problem is no longer there")
    CHANGED = _waits("It has changed in the meantime")
    ERROR = _needs("A read or a write failed", "Fix the error in the reason, and run again.")
    UNFINISHED = _needs("The fix stopped halfway", "Fix the error in the reason. The next run finishes the fix.")
    OVERWRITTEN = _needs("Nova keeps overwriting the fix", "Run again later.")
    FORBIDDEN = _needs("This login may not make the change", "Use the service role, or run the command.")

    # Servers, volumes, ports and allocations
    NEEDS_PERSON = _needs("It needs a person", "Follow the advice in the reason.")
    HARMLESS = _waits("It is old, but harms nothing", "Do nothing. The reason says how to tidy it up, if you want to.")
    NEEDS_LISTS = _needs("Only the hypervisors can show where the guest is", "Run the command in the reason.")
    NOT_SUBJECT = _needs("An admin may have set ERROR on purpose", "Run with this server as the subject.")
    BUSY = _waits("A service is still working on it")
    STUCK = _needs("The server is stuck in a task", "Follow the advice of the step `stuck_servers` first.")
    HOST_DOWN = _needs("Its host is not up", "Bring the host back.")
    LOCKED = _needs("The server is locked", "Ask its owner whether it may be unlocked.")
    TAKEN_BACK = _needs("Someone may be using the server again", "Ask its owner whether it should be deleted.")
    PORT_REUSED = _needs("One of its ports now belongs to another device", "Run the SQL in the reason first.")
    VOLUME_REUSED = _needs("Someone else now uses one of its volumes", "Run the SQL in the reason first.")
    VOLUME_STATE = _needs("The volume is busy or in error", "Wait for Cinder, or fix the volume.")
    BACKEND_DOWN = _needs("The volume's storage backend is down", "Start its cinder-volume.")
    UNDECIDED = _needs(
        "It is not clear who created the port", "If a user did, list it in `nova_cleanup_preserve_ports`."
    )
    AGENT_DOWN = _needs("A Neutron agent on the host is down", "Start the agent, or delete it.")
    NO_ROOM = _needs("The host has no room for the allocation", "Move other servers away, or raise the host's ratio.")

    # Hosts and resource providers
    NOT_RETIRED = _needs("The host may still be running", "If it is gone, add it to `nova_cleanup_retired_hosts`.")
    HAS_SERVICE = _needs("The host still has a compute service", "Start its nova-compute, or delete the service.")
    HAS_SERVERS = _needs("The host still has live servers", "Move or delete them.")
    HAS_MOVES = _needs("A migration from or to the host is not finished", "End that migration.")
    IRONIC_MOVING = _needs("Another service may take over its Ironic nodes", "Wait until the nodes have moved.")
    ALLOCATIONS = _needs("The resource provider still has allocations", "Run the steps that free them.")
    SHARING = _needs("The resource provider shares its resources", "If no host needs them, delete it by hand.")
    FOREIGN_CHILD = _needs("Another service created a child provider", "If the device is gone, delete that child.")
    SHARED_PLACEMENT = _needs("Another region may use the provider", "If none does, name its host as retired.")

    def __init__(self, needs_person: bool, gist: str, what_to_do: str) -> None:
        self.needs_person = needs_person
        self.gist = gist
        self.what_to_do = what_to_do

    @property
    def key(self) -> str:
        return self.name.lower()

    @classmethod
    def of(cls, key: str | None) -> Code:
        """Read a result's code. A stored report may have none, or one of a later release."""
        return cls.__members__.get((key or "").upper(), cls.NEEDS_PERSON)


class Reason(NamedTuple):
    """The code is for programs, and the text is for people."""

    code: Code
    text: str
    command: str | None = None
    """A shell command that follows the text. Explain shows it on a line of its own, ready to copy."""
    hosts: tuple[str, ...] | None = None
    """If a guest may still run: the hosts that may have it."""

    def __str__(self) -> str:
        return f"{self.text} {self.command}" if self.command else self.text

    def after(self, text: str) -> Reason:
        """Return the reason with this text in front."""
        return self._replace(text=f"{text} {self.text}")


def needs_person(text: str, command: str | None = None) -> Reason:
    return Reason(Code.NEEDS_PERSON, text, command)
