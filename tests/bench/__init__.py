"""make bench: us and the peers, on identical copies of one seeded database."""
