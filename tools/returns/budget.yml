stopped:
  description: Why it stopped after O(max_runtime), what it was waiting for, and what is left. Otherwise null.
  returned: unless it failed before its work began
  type: str
left:
  description: How many instances, or findings, faults and actions, it has not reached. Null if that is not known.
  returned: unless it failed before its work began
  type: int
pauses:
  description: Each replica, server or locked table that it waited for, with the last C(reason) and the C(seconds).
  returned: always
  type: list
  elements: dict
