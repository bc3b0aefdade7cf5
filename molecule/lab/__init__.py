"""Real nodes on one Linux machine, with no Docker, KVM or internet. Needs root."""
