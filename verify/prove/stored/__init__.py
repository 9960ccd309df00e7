"""Proofs as data: tables of nodes that the kernel replays, so that none of it is trusted."""
