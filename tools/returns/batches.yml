complete:
  description: Whether nothing is left to do, apart from held instances. False after O(max_runtime) or a failure.
  returned: always
  type: bool
before:
  description: The cut-off date that was used.
  returned: when the API database was read
  type: str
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
      description: As RV(complete), for this cell.
      type: bool
    error:
      description: Why the cell was given up, or null.
      type: str
    left:
      description: As RV(left), for this cell.
      type: int
    counts:
      description: As RV(counts), for this cell.
      type: dict
    tables:
      description: Rows removed from each table.
      type: dict
    held:
      description: The C(instance_uuid) and C(reason) of up to 10000 held instances.
      type: list
      elements: dict
    longest_transaction:
      description: In seconds.
      type: float
    throttled_seconds:
      description: How long the workers waited because of Galera flow control.
      type: float
