complete:
  description:
    - Whether all work is done, apart from the instances that are held (kept on purpose). It is false after a failure,
      or if the module stopped at O(max_runtime).
  returned: always
  type: bool
before:
  description: The cut-off date that the module used.
  returned: when the API database was read
  type: str
policy_changes:
  description:
    - Each C(option) that the policy changed, with the value that was C(given) and the value that was C(applied). For a
      list, C(applied) has the entries that the policy added.
  returned: when the API database was read
  type: list
  elements: dict
cells:
  description: One entry for each cell.
  returned: when the API database was read
  type: list
  elements: dict
  contains:
    name:
      description: The cell's name, or its UUID if it has no name of its own.
      type: str
    uuid:
      description: The cell's UUID.
      type: str
    complete:
      description: The same as RV(complete), but only for this cell.
      type: bool
    error:
      description: Why the module stopped working on this cell, or null if there was no error.
      type: str
    left:
      description: The same as RV(left), but only for this cell.
      type: int
    counts:
      description: The same as RV(counts), but only for this cell.
      type: dict
    tables:
      description: How many rows were removed from each table.
      type: dict
    held:
      description:
        - Up to 10000 instances whose rows were kept on purpose, each with its C(instance_uuid), the C(reason) and
          a C(reason_code).
        - If a guest may still run, C(hosts) lists the hosts that may have it. An empty list means any host.
      type: list
      elements: dict
    longest_transaction:
      description: How many seconds the longest transaction took.
      type: float
    throttled_seconds:
      description: How many seconds the workers waited because of Galera flow control.
      type: float
