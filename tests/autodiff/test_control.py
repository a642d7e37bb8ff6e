"""Derivatives through loops and branches."""

import math

import numpy as np
import pytest

import tensolve
from tensolve.autodiff import checkpoints
from tensolve.graph.nodes import Repeat
from tensolve.graph.traverse import walk
from tensolve.trace import History, trace
from tests.autodiff import programs
from tests.autodiff.differences import (
    assert_gradient,
    assert_hessian,
    assert_near,
    compiled,
    differences,
    evaluated,
    normal,
)


def recurrence(x, n):
    h = np.zeros(len(x))
    for i in range(n):
        h = np.tanh(h * x + x[::-1] / (i + 1))
    return h @ x


def stencil(x, n):
    u = np.cos(x)
    for _ in range(n):
        u[1:-1] += 0.1 * x[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.sum(u**2)


def elements(x, n):
    u = x.copy()
    for _ in range(n):
        for i in range(1, len(u)):
            u[i] = 0.5 * u[i] + math.sin(u[i - 1] * x[i])
    return np.sum(u * x)


def triangle(x, n):
    total, u = 0, x.copy()
    for i in range(len(x)):
        u[:i] = np.sin(u[:i] * x[i])
        for j in range(i):
            total += u[j] * u[i]
    return total


def branches(x, n):
    total, u = 0.0, x * 2
    for i in range(len(x)):
        if u[i] > 0:
            total += np.log(u[i]) * total + 1
            u[: i + 1] = np.cos(u[: i + 1])
        elif x[i] < -0.5:
            continue
        else:
            u = u * u[i]
    return total + u.sum()


def lone_branch(x, n):
    y = np.exp(x) if x[0] > x[1] else np.sqrt(x[:3] - x[0] + 9)
    if y[0] > 100:
        return 0.0
    return np.sum(y * y)


def newton(x, n):
    target, root = np.sum(x**2), 1e6
    while abs(root * root - target) > 1e-13 * target:
        root = (root + target / root) / 2
    return root


def early_exit(x, n):
    y = x
    for _ in range(100 * n):
        y = 0.9 * np.sin(y) + 0.01 * x
        if np.abs(y).max() < 0.2:
            break
    return y @ y


def trajectory(x, n):
    states, y = [x], x
    for _ in range(n):
        y = y + 0.1 * np.sin(y[::-1]) * x
        states.append(y)
    return np.sum(np.array(states) ** 2)


def filled(x, n):
    table = np.empty((n + 1, len(x)))
    table[0] = x
    for i in range(n):
        table[i + 1] = np.sin(table[i]) * x[0] + table[i // 2]
    return np.sum(table**2)


def selections(x, n):
    y, total = x, 0.0
    for i in range(n):
        chosen = y[y > 0.1 * i - 0.55]
        total += np.sum(chosen**3) + y[np.argmax(y)] ** 2
        y = np.sin(y + x)
    return total


def swapped(x, n):
    a, b, last = x, np.ones(len(x)), x[0]
    for _ in range(n):
        a, b = b, np.sin(a) + np.tanh(b * x) / 2
        last = a[1] * b[2]
    return a @ b + last


def pairs(x, n):
    for _ in range(n):
        gaps = x[:, None] - x
        x = x + 0.1 * np.sum(gaps / (1 + gaps**2), axis=1)
    return np.sum(x**3)


def noisy(x, n):
    rng, y = np.random.default_rng(3), x
    for _ in range(n):
        y = np.sin(y) * rng.normal(x, 0.5) + rng.random() * y
    return y @ y


def solves(x, n):
    y = x
    for _ in range(n):
        y = np.linalg.solve(np.outer(y, y) + 2 * np.eye(len(x)), np.sort(y) + x)
    return y @ x


PROGRAMS = [
    *(recurrence, stencil, elements, triangle, branches, lone_branch, newton),
    *(early_exit, trajectory, filled, selections, swapped, pairs, solves),
]


@pytest.mark.parametrize("function", [*PROGRAMS, noisy])
def test_one_trace_serves_all_counts(function):
    gradient = tensolve.grad(function)
    for n, length in (7, 9), (18, 11), (5, 10):
        x = normal(length)
        assert_near(gradient(x, n), differences(function, x, n, step=1e-5), 1e-6)
    assert gradient.cache_info().traces == 1


@pytest.mark.parametrize("function", PROGRAMS)
def test_no_steps(function):
    assert_gradient(function, normal(6), 0)


@pytest.mark.parametrize("function", PROGRAMS)
def test_second_derivatives(function):
    assert_hessian(function, normal(6), 5, run=evaluated)


@pytest.mark.parametrize("function", [stencil, branches, noisy])
def test_compiled_second_derivatives(function):
    assert_hessian(function, normal(6), 5, run=compiled)


@pytest.mark.parametrize("function", [recurrence, stencil, elements, swapped, solves])
def test_checkpoints_change_nothing(function, monkeypatch):
    x, taped = normal(9), tensolve.grad(function)
    expected = {n: taped(x, n) for n in (49, 50, 56)}
    monkeypatch.setattr(checkpoints, "LARGE_TAPE", 1)
    gradient = tensolve.grad(function)
    for n in expected:
        assert_near(gradient(x, n), expected[n], 1e-12)
    assert loops_in(gradient, x, 50) > loops_in(function, x, 50) * 2
    assert_hessian(function, normal(6), 30)


def loops_in(function, *args):
    graph = trace(function, args, {}, History()).graph
    return sum(isinstance(node, Repeat) for node in walk(graph))


def test_random_programs(tmp_path):
    assert sum(programs.check(seed, tmp_path) for seed in range(10)) == 10
