"""Real databases and a real OpenStack control plane, as plain processes on 127.0.0.1."""
