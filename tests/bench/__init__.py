"""make bench: times our modules and other tools on identical copies of one seeded database."""
