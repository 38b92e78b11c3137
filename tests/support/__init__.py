"""What the tests share: the harness that compares with NumPy, oracles, cases and generators of programs."""
