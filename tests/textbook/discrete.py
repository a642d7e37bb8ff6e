"""Sorting, searching, graphs, dynamic programs and codes."""

import math

import numpy as np

from tests.textbook.inputs import graph, noise, program, whole


@program(lambda n: (whole(50, n, dtype=np.int32),))
def insertion_sort(a):
    for i in range(1, len(a)):
        key = a[i]
        j = i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key


def partition(a, low, high):
    pivot, i = a[high], low - 1
    for j in range(low, high):
        if a[j] <= pivot:
            i += 1
            a[i], a[j] = a[j], a[i]
    a[i + 1], a[high] = a[high], a[i + 1]
    return i + 1


@program(lambda n: (noise(n),))
def quicksort_with_a_stack(a):
    stack = [(0, len(a) - 1)]
    while stack:
        low, high = stack.pop()
        if low < high:
            p = partition(a, low, high)
            stack.append((low, p - 1))
            stack.append((p + 1, high))


@program(lambda n: (noise(n),))
def merge_sort_bottom_up(a):
    n, width = len(a), 1
    source, target = a.copy(), np.empty_like(a)
    while width < n:
        for low in range(0, n, 2 * width):
            middle, high = min(low + width, n), min(low + 2 * width, n)
            i, j = low, middle
            for k in range(low, high):
                if i < middle and (j >= high or source[i] <= source[j]):
                    target[k] = source[i]
                    i += 1
                else:
                    target[k] = source[j]
                    j += 1
        source, target = target, source
        width *= 2
    return source


def sift_down(heap, root, end):
    while (child := 2 * root + 1) < end:
        if child + 1 < end and heap[child] < heap[child + 1]:
            child += 1
        if heap[root] >= heap[child]:
            return
        heap[root], heap[child] = heap[child], heap[root]
        root = child


@program(lambda n: (noise(n),))
def heapsort(a):
    for start in range(len(a) // 2 - 1, -1, -1):
        sift_down(a, start, len(a))
    for end in range(len(a) - 1, 0, -1):
        a[0], a[end] = a[end], a[0]
        sift_down(a, 0, end)


def bisect(a, value):
    low, high = 0, len(a) - 1
    while low <= high:
        middle = (low + high) // 2
        if a[middle] == value:
            return middle
        if a[middle] < value:
            low = middle + 1
        else:
            high = middle - 1
    return -1


@program(lambda n: (np.sort(whole(n, n)), whole(n, n + 3)))
def binary_searches(a, wanted):
    return np.array([bisect(a, value) for value in wanted])


def find(parent, x):
    while parent[x] != x:
        parent[x] = parent[parent[x]]
        x = parent[x]
    return x


@program(lambda n: (n, whole(n, 2 * n, 2), noise(2 * n)))
def kruskal(n, edges, weights):
    parent, total, used = np.arange(n), 0, 0
    for e in np.argsort(weights):
        u, v = edges[e]
        a, b = find(parent, u), find(parent, v)
        if a == b:
            continue
        parent[a] = b
        total += weights[e]
        used += 1
    return total, used


@program(lambda n: (*graph(n), 0))
def breadth_first(indptr, indices, source):
    distance = np.full(len(indptr) - 1, -1)
    distance[source] = 0
    queue, head = [source], 0
    while head < len(queue):
        u = queue[head]
        head += 1
        for k in range(indptr[u], indptr[u + 1]):
            v = indices[k]
            if distance[v] < 0:
                distance[v] = distance[u] + 1
                queue.append(v)
    return distance


@program(lambda n: (noise(n, n + 1) > 0,))
def label_islands(land):
    rows, columns = land.shape
    labels, count = np.zeros(land.shape, np.int32), 0
    for r in range(rows):
        for c in range(columns):
            if not land[r, c] or labels[r, c]:
                continue
            count += 1
            labels[r, c] = count
            stack = [(r, c)]
            while stack:
                y, x = stack.pop()
                for dy, dx in ((1, 0), (-1, 0), (0, 1), (0, -1)):
                    i, j = y + dy, x + dx
                    inside = 0 <= i < rows and 0 <= j < columns
                    if inside and land[i, j] and labels[i, j] == 0:
                        labels[i, j] = count
                        stack.append((i, j))
    return labels, count


@program(lambda n: (np.abs(noise(n, n)), 0))
def dijkstra(weights, source):
    n = len(weights)
    distance, done = [float("inf")] * n, [False] * n
    distance[source] = 0.0
    for _ in range(n):
        best = None
        for v in range(n):
            if not done[v] and (best is None or distance[v] < distance[best]):
                best = v
        done[best] = True
        for v in range(n):
            distance[v] = min(distance[v], distance[best] + weights[best, v])
    return np.array(distance)


@program(lambda n: (whole(4, n, dtype=np.uint8), whole(4, n + 3, dtype=np.uint8)))
def edit_distance(a, b):
    previous = np.arange(len(b) + 1)
    for i, x in enumerate(a, 1):
        current = np.empty_like(previous)
        current[0] = i
        for j, y in enumerate(b, 1):
            cost = 0 if x == y else 1
            current[j] = min(
                previous[j] + 1, current[j - 1] + 1, previous[j - 1] + cost
            )
        previous = current
    return previous[-1]


@program(lambda n: (whole(20, n) + 1,))
def matrix_chain_cost(dims):
    n = len(dims) - 1
    cost = np.zeros((n, n), dtype=np.int64)
    for length in range(2, n + 1):
        for i in range(n - length + 1):
            j = i + length - 1
            cost[i, j] = min(
                cost[i, k] + cost[k + 1, j] + dims[i] * dims[k + 1] * dims[j + 1]
                for k in range(i, j)
            )
    return cost[0, -1]


@program(lambda n: (noise(n),))
def best_subarray(x):
    best, span = -math.inf, (0, 0)
    running = start = 0
    for i, value in enumerate(x):
        if running <= 0:
            running, start = value, i
        else:
            running += value
        if running > best:
            best, span = running, (start, i + 1)
    return best, x[span[0] : span[1]]


@program(lambda n: (noise(3), noise(3, 3), noise(3, 5), whole(5, n)))
def viterbi(start, transition, emission, observed):
    score = start + emission[:, observed[0]]
    pointers = []
    for symbol in observed[1:]:
        options = score[:, None] + transition
        pointers.append(options.argmax(axis=0))
        score = options.max(axis=0) + emission[:, symbol]
    path = [score.argmax()]
    for back in reversed(pointers):
        path.append(back[path[-1]])
    path.reverse()
    return np.array(path)


@program(lambda n: (whole(2, 2 * n),))
def run_lengths(x):
    values, counts = [x[0]], [1]
    for item in x[1:]:
        if item == values[-1]:
            counts[-1] += 1
        else:
            values.append(item)
            counts.append(1)
    return np.array(values), np.array(counts)


@program(lambda n: (whole(256, n, dtype=np.uint8),))
def crc32(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    return ~crc & 0xFFFFFFFF


@program(lambda n: (10 * n,))
def sieve(limit):
    is_prime = np.ones(limit + 1, dtype=bool)
    is_prime[:2] = False
    for p in range(2, int(limit**0.5) + 1):
        if is_prime[p]:
            is_prime[p * p :: p] = False
    return np.nonzero(is_prime)[0]


@program(lambda n: (5 * n,))
def longest_collatz(limit):
    best = (0, 0)
    for start in range(1, limit):
        n, steps = start, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        best = max(best, (steps, start))
    return best


def turn(o, a, b):
    return (a[0] - o[0]) * (b[1] - o[1]) - (a[1] - o[1]) * (b[0] - o[0])


@program(lambda n: (np.column_stack([np.arange(n), noise(n)]),))
def lower_hull(points):
    hull = []
    for p in points:
        while len(hull) >= 2 and turn(hull[-2], hull[-1], p) <= 0:
            hull.pop()
        hull.append(p)
    return np.array(hull)
