"""Programs with state, output and foreign calls. Each takes a model and a count."""

import bisect
import contextlib
import json
import logging
import math
import sys
import warnings
from collections import OrderedDict, deque

import numpy as np

WHOLE, CUT = [], []
log = logging.getLogger(__name__)
CALLS = 0


def whole(function):
    """It runs as one compiled call."""
    WHOLE.append(function)
    return function


def cut(function):
    """Python runs some of its lines."""
    CUT.append(function)
    return function


class Model:
    rate = 0.1

    def __init__(self, seed):
        self.u = np.random.default_rng(seed).standard_normal(1500)
        self.v, self.t, self.steps = np.zeros(1500), 0, 0
        self.history, self.layers = [1.0] * seed, [self.u[:9] * 1, np.eye(3)]
        self.options = OrderedDict(scale=2.0, best=None)

    @property
    def time(self):
        return self.t

    @time.setter
    def time(self, value):
        self.t = value

    def step(self):
        self.v += np.roll(self.u, 1) - self.u
        self.u = self.u + self.rate * self.v
        self.time += 0.5
        self.steps += 1

    def note(self):
        self.history.append(json.loads(json.dumps(float(self.u[0]))))


@whole
def steps(model, n):
    for _ in range(n):
        model.step()
    return model.u


@whole
def one_step_and_a_new_attribute(model, n):
    model.step()
    model.energy = (model.u**2).sum() * n
    model.u, model.v = model.v, model.u


@whole
def history_grows(model, n):
    for _ in range(n):
        model.step()
        if not model.history or model.u[0] < model.history[-1]:
            model.history.append(model.u[0])
    return len(model.history)


@whole
def items_are_replaced(model, n):
    for _ in range(n):
        for k, layer in enumerate(model.layers):
            model.layers[k] = layer - 0.1 * model.options["scale"] * layer
        model.options["scale"] *= 0.9
    model.options.update(best=model.layers[0], done=True)


@whole
def stores_survive_an_index_error(model, n):
    for k in range(n):
        model.step()
        model.last = model.u[200 * k]
        model.history.append(k)


@whole
def stores_survive_a_library_error(model, n):
    model.step()
    model.layers[0] = np.linalg.inv(model.layers[1] * (n - 2))
    model.step()


@whole
def message_reads_what_was_stored(model, n):
    for _ in range(n):
        model.step()
        if model.steps == 5:
            raise RuntimeError(f"at {model.time}, {model.u[0]:.3f}")


@whole
def counts_in_a_global(model, n):
    global CALLS
    before = CALLS
    for k in range(n):
        if model.u[k] > 0:
            CALLS += 1
    return CALLS - before


@whole
def progress_is_printed(model, n):
    print("start", n)
    for k in range(n):
        model.step()
        if k % 3 == 0:
            print(f"{k:3d} {model.u.max():.4f} {model.v[:2].round(3)!r}", end=";\n")
            print("t = %.1f" % model.t + " of " + str(n), file=sys.stdout)  # noqa: UP031
            log.warning("step {}".format(k) + " %s", model.steps)  # noqa: UP032
    sys.stdout.write("done\n")


@whole
def warns_on_data(model, n):
    if model.u[n] > 0:
        warnings.warn("positive", UserWarning, stacklevel=1)


@cut
def callback_keeps_and_changes_its_argument(model, n):
    kept = deque(maxlen=2)
    u = model.u * 2 + 1
    for _ in range(n):
        u = np.tanh(u) * 2 + np.roll(u, 1)
        kept.append(u)
        list(map(np.ndarray.sort, kept))
        u += kept[0] * 0.5 - 1
    return list(kept), u


@cut
def helper_calls_out(model, n):
    for _ in range(n):
        model.step()
        model.note()
        if model.history[-1] > 2:
            break
    else:
        return None
    return np.sqrt(np.abs(model.u) + 1) * 2


@cut
def search_returns_before_a_foreign_call(model, n):
    for k in range(n):
        if model.u[k] > 1.2:
            return k, model.u * k + 1
    heap = [float(x) for x in model.u[:n]]
    bisect.insort(heap, 0.0)
    return heap


@cut
def handler_sees_what_was_assigned(model, n):
    total = np.zeros(1500)
    for k in range(n):
        try:
            last = total = total + np.exp(model.u) * k
            last = model.u[300 * k] * total
        except IndexError:
            total = total - last * 0.5 + 1
            continue
        finally:
            model.steps += 1
    return total


@cut
def suppressed_error_keeps_the_old_value(model, n):
    value = model.u * 2 + 1
    with contextlib.suppress(IndexError):
        value = model.u * model.u[400 * n] - 3
    return value


@cut
def closures_across_a_cut(model, n):
    scale = math.sqrt(n)

    def scaled(x):
        return x * scale + 1

    w = json.loads("0.5")
    scale = float((w * model.u * 2).sum())
    pairs = zip(model.layers, "ab", strict=True)
    names = sorted(name for _, name in pairs)
    return scaled(w), names


@cut
def unbound_after_no_steps(model, n):
    for _ in range(n):
        latest = np.cos(model.u) * 2 + model.v
    json.dumps(n)
    return latest


@cut
def unbound_within_a_region(model, n):
    json.dumps(n)
    for _ in range(n):
        latest = np.cos(model.u) * 2 + model.v
    return latest + 1


@whole
def output_beside_an_int_that_may_overflow(model, n):
    product, seen = 1, {"last": 0}
    for k in range(n):
        product *= 10**6 + int(model.u[k])
        model.steps += 1
        print(k, product)
        seen.update(last=1)
        if k % 2:
            log.warning("odd %d", k)
    return model.u * 2 + np.cos(model.u), seen


def show(*values):
    print(*values)


@cut
def output_of_a_helper_beside_such_an_int(model, n):
    product = 1
    for k in range(n):
        product *= 10**6 + int(model.u[k])
        show(k, product)
    return model.u * 2 + np.cos(model.u)


@whole
def singular_matrix_after_stores(model, n):
    for k in range(n):
        model.t += 1
        model.history.append(model.u[:3] * k)
        model.v = np.linalg.solve(model.layers[1] * (9 - k), model.u[:3])
        model.steps += 1
    return model.v


@cut
def unbound_beside_a_generator(model, n):
    json.dumps(n)
    for k in range(n):
        model.v = model.v * 2 + sum(model.u[k] for _ in range(n))
    return model.v + k


@cut
def logs_on_both_sides_of_a_cut(model, n):
    model.v = np.cos(model.u) * 2 + model.v
    log.warning("before %d", n)
    json.dumps(n)
    model.v = np.cos(model.u) * 2 + model.v
    log.warning("after %s", json.dumps(n))
    return model.v * 2
