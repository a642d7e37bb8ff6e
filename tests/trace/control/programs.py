"""Small programs on a vector and a count, each about one point of control flow."""

import dataclasses
import heapq
import itertools
import math
from collections import defaultdict, deque, namedtuple

import numpy as np

COMPILED, PLAIN = [], []


def compiled(function):
    COMPILED.append(function)
    return function


def plain(function):
    """One whose meaning a node cannot keep. It must still give Python's answer."""
    PLAIN.append(function)
    return function


# Jumps


@compiled
def continue_and_break_in_one_loop(x, n):
    total = 0
    for i in range(n):
        if x[i] < -1:
            continue
        if x[i] > 1.5:
            break
        total += i
    else:
        total = -total
    return total


@compiled
def return_from_two_loops_deep(x, n):
    for i in range(n):
        for j in range(i):
            if x[i] * x[j] < -1:
                return i, j
    return None


@compiled
def inner_else_continues_the_outer_loop(x, n):
    found = []
    for k in range(2, n + 2):
        for d in range(2, k):
            if k % d == 0:
                break
        else:
            found.append(k)
            continue
        x[0] += k
    return found


@compiled
def endless_loop_left_by_return(x, n):
    k = 0
    while True:
        k += 1
        if k >= n:
            return x * k


@compiled
def while_else_with_a_walrus(x, n):
    i = 0
    while i < n and (value := x[i]) < 1:
        i += 1
    else:
        i = -i
    return i, value


@compiled
def jump_out_of_errstate(x, n):
    for i in range(n):
        with np.errstate(divide="ignore"):
            if 1 / (x[i] - x[3]) > 50:
                break
        x[i] = 0
    return x


@compiled
def break_in_a_loop_over_a_tuple(x, n):
    for scale in (0.5, 2, 8.0):
        x = x * scale
        if x.max() > n:
            break
    return x, scale


@compiled
def guards_then_work(x, n):
    if x.max() > 100:
        return "large"
    if n > 0 and x[n - 1] < 0:
        return {"last": x[n - 1], "all": x}
    history = []
    for _ in range(n):
        x = x / 2
        history.append(x)
    return history, x


# What loops walk through


@compiled
def walks_of_every_kind(x, n):
    total = 0.0
    for k, (a, b) in enumerate(zip(x[:n], reversed(x), strict=False), 3):
        total += k * a - b
    for i in reversed(range(1, n, 3)):
        total = total / 2 + i
    for i in range(n, -4, -2):
        total += x[i]
    return total


@compiled
def grid_with_a_break(x, n):
    table = np.zeros((n, 3))
    for i, j in np.ndindex(table.shape):
        if x[i] > 1.5 and j == 1:
            break
        table[i, j] = x[i] + j
    return table


@compiled
def numbered_grid(x, n):
    for k, (i, j) in enumerate(itertools.product(range(n), range(2, 5))):
        x[k % 7] += i - j


@compiled
def range_as_a_value(x, n):
    order = range(n) if x[0] > 0 else range(n - 1, -1, -1)
    for k, i in enumerate(order):
        x[i] += k
    return len(order), order


@compiled
def step_from_the_data(x, n):
    for i in range(0, n, 1 + int(abs(x[1]) * 2)):
        x[i] = -i


@compiled
def counts_until_found(x, n):
    for k in itertools.count(1):
        if k * k > n + x[0]:
            return k


@compiled
def flat_and_tolist(x, n):
    table = np.outer(x[:n], x[:3]).T
    for k, value in enumerate(table.flat):
        table.flat[k] = value + k
    return table, x[:n].tolist()


# Builtins


@compiled
def folds_over_generators(x, n):
    return (
        sum(x[i] * j for i in range(n) for j in range(i) if j % 2),
        any(v > 1.5 for v in x[:n]),
        all(x[i] < x[i + 1] + 2 for i in range(n)),
        max((abs(v) for v in x[:n]), default=None),
        min(range(n + 1), key=lambda i: x[i]),
        sum(x[:n], 10),
    )


@compiled
def extreme_of_nothing_raises(x, n):
    return max(x[i] for i in range(n))


@compiled
def search_stops_before_a_bad_index(x, n):
    return any(x[3 * i] > -5 for i in range(n + 100))


@compiled
def chains_and_membership(x, n):
    count = 0
    for i in range(n):
        count += -1 < x[i] <= x[i + 1] < 2
        count += i in (1, 4) or i not in range(2, 6)
    return count, x[2] in x


@compiled
def operands_of_and_or(x, n):
    k = int(x[0] * 2)
    return k and x[1], k or n, not k, (k > 0) is True


@compiled
def tuples_are_compared(x, n):
    best, here = (-9.0, 0), (0, 0)
    for i in range(n):
        best, here = max(best, (x[i].round(), -i)), (here[0] + (x[i] > 0), i)
        if here == (3, 5) or here >= (6,):
            break
    return best, here


@compiled
def first_of_a_generator(x, n):
    return next((i for i in range(n) if x[i] > 1), -1), next(v for v in x[:n] if v < 0)


@compiled
def table_from_comprehensions(x, n):
    table = np.array([[x[i] - x[j] for j in range(len(x))] for i in range(n + 1)])
    for (i, j), value in np.ndenumerate(table):
        x[j] += value * i / 100
    return table


@compiled
def count_of_truths(x, n):
    count = False
    for i in range(n):
        count += x[i] > 0
    return count


# Types that depend on the path


@compiled
def best_so_far(x, n):
    best, where = None, -1
    for i in range(n):
        if best is None or x[i] < best:
            best, where = x[i], i
    return best, where


@compiled
def float32_sum_from_a_python_zero(x, n):
    total, narrow = 0.0, x.astype(np.float32)
    for i in range(n):
        total += narrow[i]
    return total, total * 3, np.sqrt(total * total)


@compiled
def int_or_float(x, n):
    out = np.zeros(n)
    for i in range(n):
        value = max(0, x[i])
        out[i] = value * 2 + 1
    return out, max(0, x[n]) // 2


@compiled
def python_zero_divides_by_raising(x, n):
    divisor = 0.0
    for i in range(n):
        divisor = x[i] * 0
    return 1 / divisor


@compiled
def strings_and_functions_by_path(x, n):
    mode, function = ("up", np.exp) if x[n] > 0 else ("down", np.tanh)
    return function(x) if mode == "up" else -function(x), mode


@compiled
def array_or_number(x, n):
    total = 0
    for i in range(n):
        total = total + x * i
    return total


@compiled
def lazily_made_array(x, n):
    previous = None
    for i in range(n):
        current = x * i
        if previous is not None:
            x[0] += (current - previous).sum() * 1e-3
        previous = current
    return previous


@compiled
def deleted_on_some_paths(x, n):
    y = 1
    if x[n] > 0:
        del y
    return y


# Memory


@compiled
def arguments_swap_and_are_written(x, n):
    a, b = x, np.zeros_like(x)
    for _ in range(n):
        b[1:] = a[:-1] + 1
        a, b = b, a
    return a, b


@compiled
def written_only_if_not_copied(x, n):
    if x[n] > 0:
        x = x.copy()
    x += 1
    return x


@compiled
def two_results_may_be_one_array(x, n):
    best = x
    for i in range(n):
        x = x * 0.5
        if x[i] > 0:
            best = x
    return x, best, best[1:]


@compiled
def window_shrinks(x, n):
    rest = x
    while len(rest) > n + 1 and rest[0] < 1:
        rest = rest[1:]
    rest[0] = 9
    return rest[:]


@compiled
def best_row_is_a_view(x, n):
    rows = x.reshape(-1, 2)
    best = rows[0]
    for i in range(n // 2):
        if rows[i, 0] > best[0]:
            best = rows[i]
    best *= 2
    return best


@compiled
def copy_is_taken_before_the_write(x, n):
    old = x.copy()
    for i in range(n):
        old, x[i] = x.copy(), old[i - 1]
    return old


@compiled
def read_before_a_loop_that_writes(x, n):
    before, first = x * 2, x[0]
    for i in range(n):
        x[i] = first + i
    return before, first


@compiled
def constant_array_is_written_later(x, n):
    marks = np.zeros(3)
    for i in range(n):
        x[i] = marks[0]
        marks += 1


@plain
def alias_on_some_paths_is_written(x, n):
    y = x * 1
    best = y * 0
    for i in range(n):
        if y[i] > 0:
            best = y
        y += 1
    return best.copy()


@plain
def identity_of_a_merged_array(x, n):
    y = x if x[n] > 0 else x + 1
    return y is x


# Lists


@compiled
def stack_of_pairs(x, n):
    pending, visits = [(0, n)], 0
    while pending:
        low, high = pending.pop()
        visits += 1
        if high - low > 1:
            pending += [(low, (low + high) // 2), ((low + high) // 2, high)]
    return visits, pending


@compiled
def queue_grows_while_it_is_walked(x, n):
    queue = [1]
    for item in queue:
        if item < n:
            queue.extend((2 * item, 2 * item + 1))
    return queue[::-1], queue.pop(0), len(queue)


@compiled
def rows_of_a_table_swap(x, n):
    above = [0] * (n + 1)
    for i in range(5):
        row = [i] + [0] * n
        for j in range(1, n + 1):
            row[j] = max(row[j - 1], above[j] + j)
        above = row
    return above


@compiled
def list_of_mixed_numbers(x, n):
    values = [0]
    for i in range(n):
        values.append(values[-1] + x[i] if i % 3 else 1.5)
    return values, np.array(values)


@compiled
def list_of_arrays_is_joined(x, n):
    rows = [x[:2] * i for i in range(n + 1)]
    return np.stack(rows, 1), np.concatenate(rows), np.vstack(rows), np.mean(rows, 0)


@compiled
def pop_from_an_empty_list(x, n):
    items = [v for v in x[:n] if v > 0]
    x[0] = 5
    return items.pop() + items[1]


@compiled
def table_of_constants(x, n):
    moves = ((0, 1), (1, 0), (0, -1), (-1, 0))
    i = j = 0
    for k in range(n):
        di, dj = moves[int(x[k] * 3) % 4]
        i, j = i + di, j + dj
    return i, j


@compiled
def append_is_kept_in_a_variable(x, n):
    items = []
    push = items.append
    for i in range(n):
        push(x[i])
    return items


@compiled
def function_counts_in_an_attribute(x, n):
    def tick():
        tick.calls += 1

    tick.calls = 0
    for _ in range(n):
        tick()
    return tick.calls


@compiled
def no_step_returns_the_argument(x, n):
    for _ in range(n):
        x = x[1:]
        x[:1] += 1
    return x


@plain
def text_grows_with_the_data(x, n):
    text = ""
    for i in range(n):
        text += "a" if x[i] > 0 else "b"
    return text


def _push(items, value):
    if value > 0:
        items.append(value)


@compiled
def helper_appends(x, n):
    state = {"kept": [], "seen": 0}
    for i in range(n):
        _push(state["kept"], x[i])
        state["seen"] += 1
    return state


@compiled
def list_of_layers_is_rebuilt(x, n):
    layers = [x[:3] * 1, np.outer(x[:2], x[:4])]
    for _ in range(n):
        layers = [w - 0.1 * w.sum() for w in layers]
    return layers


@plain
def appended_array_is_changed_afterwards(x, n):
    frames, y = [], x * 1
    for _ in range(n):
        frames.append(y)
        y += 1
    return np.array(frames)


@plain
def two_names_for_a_growing_list(x, n):
    best = path = []
    for i in range(n):
        path.append(i)
        if x[i] > 1:
            best = path
        if x[i] < -1:
            path = []
    return best, path


@plain
def iterator_is_advanced_by_a_loop(x, n):
    values = iter([1, 2, 3] * 9)
    for i in range(n):
        if x[i] > 0:
            x[i] = next(values)


# Closures and objects

Point = namedtuple("Point", "position speed")


@dataclasses.dataclass
class Body:
    position: np.ndarray
    steps: int = 0

    def advance(self, dt):
        self.position = self.position + dt
        self.steps += self.position[0] > 0


@compiled
def closure_counts_its_calls(x, n):
    calls = 0

    def cost(i):
        nonlocal calls
        calls += 1
        return x[i] if x[i] > 0 else 0.0

    return sum(cost(i) for i in range(n)), calls


@compiled
def records_are_carried(x, n):
    point, body = Point(x, 0.0), Body(x)
    for i in range(n):
        point = Point(point.position + point.speed, x[i])
        body.advance(0.25)
    return point, body.position, body.steps


class _Base:
    def scaled(self, x):
        return x * 2


class _Derived(_Base):
    def __init__(self):
        self.__limit = 1

    def scaled(self, x):
        for __step in range(len(x)):
            if x[__step] > self.__limit:
                return super().scaled(x)
        return x


@compiled
def method_with_super_and_private_names(x, n):
    return _Derived().scaled(x[:n])


# Exceptions


@compiled
def assertion_after_writes(x, n):
    for i in range(n):
        x[i] += 1
        assert_positive(x[i] + 0.2, i)


def assert_positive(value, place):
    if not value > 0:
        raise ArithmeticError(f"{value:.2f} at {place}", math.floor(value))


@compiled
def raises_unless_it_converges(x, n):
    for _ in range(n):
        x = x / 2
        if abs(x).max() < 0.01:
            return x
    raise RuntimeError(f"not converged in {n} steps: {x[:2]}")


@compiled
def arm_that_python_rejects(x, n):
    if x[n] > 1:
        return x + x[:2]
    return x


@plain
def handler_in_a_loop(x, n):
    for i in range(n):
        try:
            x[i] = math.log(x[i])
        except ValueError:
            continue
    return x


# Records, and keys that the first step adds


@dataclasses.dataclass
class Trade:
    day: int
    price: float
    side: str


@compiled
def list_of_dicts_objects_and_rows(x, n):
    history, trades, rows = [], [], []
    for i in range(n):
        history.append({"step": i, "best": float(x[: i + 1].min())})
        if x[i] > 0:
            trades.append(Trade(i, x[i], "buy" if i % 2 else "sell"))
        rows.append([x[i], history[-1]["best"]])
    return history, trades, rows


@plain
def record_that_changes_after_it_is_appended(x, n):
    history, rows = [], []
    for i in range(n):
        record, row = {"step": i}, [x[i]]
        history.append(record)
        rows.append(row)
        record["step"] += 1
        row[0] = 0.0
    return history, rows


@plain
def record_under_two_names(x, n):
    history, best = [], {"value": -9.0}
    for i in range(n):
        record = {"value": x[i]}
        history.append(record)
        if x[i] > best["value"]:
            best = record
    best["value"] = 7.0
    return history


@plain
def item_of_a_list_is_changed(x, n):
    rows = [[x[i], 0.0] for i in range(n + 1)]
    rows[n // 2][1] = 5.0
    return rows


@plain
def rows_of_unequal_lengths(x, n):
    rows = []
    for i in range(n):
        if x[i] > 0:
            rows.append([i, i])
        else:
            rows.append([i])
    return rows


@compiled
def first_step_adds_keys(x, n):
    moments, series = {}, defaultdict(list)
    for i in range(n + 1):
        if "mean" not in moments:
            moments["mean"] = 0.0
        moments["mean"] += x[i]
        series["x"].append(moments["mean"])
        if x[i] > 1.5:
            break
    return moments, series


@compiled
def first_step_of_a_while_adds_keys(x, n):
    counts, is_done = defaultdict(int), False
    while not is_done:
        counts["steps"] += 1
        is_done = x[counts["steps"]] > 1 or counts["steps"] > n
    return dict(counts)


@plain
def keys_change_their_order(x, n):
    table = {"a": 1, "b": 2}
    for _ in range(n):
        table["a"] = table.pop("a")
    return list(table)


class Countdown:
    def __init__(self):
        self.left = 5

    def __iter__(self):
        return self

    def __next__(self):
        self.left -= 1
        if self.left < 0:
            raise StopIteration
        return self.left


@plain
def iterator_of_its_own(x, n):
    countdown = Countdown()
    for _ in range(n):
        for k in countdown:
            x[k] += 1
    return countdown.left


@compiled
def sorts_pairs_and_integers(x, n):
    total = 0.0
    for i in range(n):
        low, high = sorted((x[i], x[i + 1]))
        first, last = sorted((x[i : i + 2] * 9).astype(int))
        total += (high - low) * (last - 2 * first)
    return total


@compiled
def extends_by_a_generator(x, n):
    events = []
    for step in range(n):
        events.extend((step, k) for k in np.flatnonzero(x > x[step] + 1))
    return events


# Queues and `match`


@compiled
def heap_of_tuples(x, n):
    heap, order = [(0.0, -1)], []
    for i in range(n):
        heapq.heappush(heap, (round(float(x[i])) / 2, i))
        if i % 3 == 2:
            order.append(heapq.heappop(heap)[1])
    return heap, order


@compiled
def heap_runs_out(x, n):
    heap = [x[i] for i in range(12)]
    heapq.heapify(heap)
    for i in range(n):
        x[i] = heapq.heappop(heap)
    return heap


@compiled
def breadth_first_with_a_deque(x, n):
    queue, visits = deque([(0, 0)]), 0
    while queue and visits < 40 * n:
        node, depth = queue.popleft()
        visits += 1
        x[node] += depth
        queue.append(((2 * node + 1) % 30, depth + 1))
        if node % 3 == 0:
            queue.append(((node + 7) % 30, depth + 1))
    return queue, len(queue), queue[-1]


@compiled
def moving_window_in_a_deque(x, n):
    window, means = deque(maxlen=3), []
    for i in range(8 * n):
        window.append(x[i % 30])
        means.append(np.mean(window) + window[0] + max(window))
    return means, window.pop()


@plain
def other_uses_of_a_deque(x, n):
    ring = deque([1, 2, 3])
    for i in range(n):
        ring.rotate()
        ring.appendleft(ring.pop() + i)
        x[i] = sum(ring)
    return list(ring), 2 in ring


@plain
def deque_changes_in_a_loop_over_it(x, n):
    queue = deque(x[: n + 2])
    for _ in queue:
        x[0] = queue.popleft()


@compiled
def match_on_values(x, n):
    total = 0
    for i in range(n):
        match int(x[i] * 2):
            case 0 | 1:
                total += 1
            case -1 if i % 2:
                continue
            case 3:
                break
            case _:
                total *= 2
        x[i] = total
    return total
