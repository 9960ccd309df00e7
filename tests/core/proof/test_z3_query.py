import os
import signal
import threading
import warnings
from itertools import combinations

import pytest
import z3

from verify.core.proof import z3_query
from verify.core.proof.z3_query import MAX_RESOURCE_LIMIT, run_query


def create_pigeonhole_solver(solver_class, hole_count=14):
    context = z3.Context()
    solver = solver_class(ctx=context)
    rows = [[z3.Bool(f"p{i}_{j}", context) for j in range(hole_count)] for i in range(hole_count + 1)]
    solver.add(*map(z3.Or, rows))
    solver.add(*(z3.Not(z3.And(pair)) for column in zip(*rows, strict=True) for pair in combinations(column, 2)))
    return solver


@pytest.mark.parametrize("solver_class", [z3.SimpleSolver, z3.Optimize])
def test_timeout_interrupts_query_and_preserves_context(solver_class, monkeypatch):
    solver = create_pigeonhole_solver(solver_class)
    with monkeypatch.context() as patch:
        patch.setattr(z3_query, "BASE_TIMEOUT_SECONDS", 0.1)
        patch.setattr(z3_query, "MIN_RESOURCES_PER_SECOND", float("inf"))
        assert run_query(solver, MAX_RESOURCE_LIMIT) == (z3.unknown, MAX_RESOURCE_LIMIT)
    x, next_solver = z3.Real("x", solver.ctx), z3.Solver(ctx=solver.ctx)
    next_solver.add(z3.simplify(x + 1 == 3))
    assert run_query(next_solver, 10_000).status == z3.sat
    assert next_solver.model().eval(x + x).as_long() == 4


@pytest.mark.parametrize("solver_class", [z3.Solver, z3.Optimize])
def test_query_raises_keyboard_interrupt_on_sigint(solver_class):
    solver = create_pigeonhole_solver(solver_class)
    timer = threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT))
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            run_query(solver, 100_000)
            timer.join()
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def test_zero_resource_limit_is_not_unlimited():
    status, resources_used = run_query(create_pigeonhole_solver(z3.SimpleSolver), 0)
    assert status == z3.unknown and resources_used < 100_000


def test_timeout_applies_in_forked_child(monkeypatch):
    solver = create_pigeonhole_solver(z3.SimpleSolver)
    run_query(solver, 1)
    monkeypatch.setattr(z3_query, "BASE_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(z3_query, "MIN_RESOURCES_PER_SECOND", float("inf"))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # other tests may leave threads
        child_id = os.fork()
    if not child_id:
        try:
            signal.alarm(60)
            os._exit(int(run_query(solver, MAX_RESOURCE_LIMIT).status != z3.unknown))
        finally:
            os._exit(2)
    assert "z3-watchdog" not in [thread.name for thread in threading.enumerate()]
    assert os.waitpid(child_id, 0)[1] == 0
