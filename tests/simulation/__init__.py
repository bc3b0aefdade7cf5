"""A simulated cluster, against which the real playbooks, planners, runner and node code run.

It models only what Lockstep relies on. Anything else raises `Unmodelled`.
"""


class Unmodelled(BaseException):
    """The product has done what the simulation does not know. No handler of the product's catches it."""
