"""Loops on Python's own numbers, each with arguments for which it need not bail out."""

import cmath
import math

import numpy as np

MODULUS = 10**9 + 7
MASK = 0xFFFFFFFFFFFFFFFF

LOOPS = {}
"""By name, a function and what makes its arguments for about ``n`` steps."""


def loop(make_arguments):
    def register(function):
        LOOPS[function.__name__] = function, make_arguments
        return function

    return register


def noise(n):
    return np.random.default_rng(n).standard_normal(n)


def octets(n):
    return np.random.default_rng(n).integers(256, size=n, dtype=np.uint8)


@loop(lambda n: (np.empty(n), 12345))
def congruential(out, x):
    for i in range(len(out)):
        x = (1103515245 * x + 12345) % 2**31
        out[i] = x / 2**31
    return x


@loop(lambda n: (n, 42))
def lehmer(n, x):
    total = 0.0
    for _ in range(n):
        x = 16807 * x % 2147483647
        total += x / 2147483647
    return total


@loop(lambda n: (octets(n),))
def polynomial_hash(data):
    h = 0
    for c in data:
        h = (h * 131 + int(c)) % MODULUS
    return h


@loop(lambda n: (octets(n),))
def mersenne_hash(data):
    h = 1
    for c in data:
        h *= 6364136223846793005
        h += int(c)
        h %= 2**61 - 1
    return h


@loop(lambda n: (octets(n),))
def fnv(data):
    h = 0xCBF29CE484222325
    for c in data:
        h = ((h ^ int(c)) * 0x100000001B3) & MASK
    return h


@loop(lambda n: (np.empty(n), 7))
def splitmix(out, state):
    for i in range(len(out)):
        state = (state + 0x9E3779B97F4A7C15) & MASK
        z = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB & MASK
        out[i] = ((z ^ (z >> 31)) >> 11) * 2.0**-53
    return state


@loop(lambda n: (np.empty(n, np.uint32), 2463534242))
def xorshift(out, x):
    for i in range(len(out)):
        x ^= (x << 13) & 0xFFFFFFFF
        x ^= x >> 17
        x ^= (x << 5) & 0xFFFFFFFF
        out[i] = x
    return x


@loop(lambda n: (octets(n // 8),))
def checksum(data):
    crc = 0xFFFFFFFF
    for c in data:
        crc ^= int(c)
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    return crc ^ 0xFFFFFFFF


@loop(lambda n: (n // 100 + 3,))
def collatz(limit):
    longest = 0
    for start in range(1, limit):
        n, steps = start, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        longest = max(longest, steps)
    return longest


@loop(lambda n: (n // 10,))
def euclid(n):
    total = 0
    for i in range(1, n):
        a, b = n, i
        while b:
            a, b = b, a % b
        total += a
    return total


@loop(lambda n: (n // 20,))
def count_primes(n):
    count = 0
    for candidate in range(2, n):
        d = 2
        while d * d <= candidate and candidate % d:
            d += 1
        count += d * d > candidate
    return count


@loop(lambda n: (n // 5,))
def digit_sums(n):
    total = 0
    for i in range(n):
        while i > 0:
            i, digit = divmod(i, 10)
            total += digit
    return total


@loop(lambda n: (np.sort(noise(1000)), noise(n // 10), np.empty(n // 10, int)))
def bisection(table, keys, out):
    for i in range(len(keys)):
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) // 2
            if table[middle] < keys[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low


@loop(lambda n: (max(n // 16, 2).bit_length(),))
def subsets(bits):
    total = 0
    for mask in range(1 << bits):
        for j in range(bits):
            if mask & (1 << j):
                total += j
    return total


@loop(lambda n: (noise(n), np.zeros(64)))
def deposit(x, grid):
    for position in x:
        cell = math.floor(position * 8)
        weight = float(position) * 8 - cell
        grid[cell % 64] += 1 - weight
        grid[(cell + 1) % 64] += weight


@loop(lambda n: (n,))
def quadrature(n):
    total = 0.0
    for i in range(n):
        x = (i + 0.5) / n
        total += math.exp(-(x**2)) * math.cos(x) + math.log(1 + x)
    return total / n


@loop(lambda n: (n,))
def short_powers(n):
    total = 0.0
    for i in range(1, n):
        x = i / n
        total += x**3 + x**0.5 + 1 / i**2 + (-1) ** i / (2 * i + 1)
    return total


@loop(lambda n: (n, 0.1))
def duffing(n, x):
    v, dt = 0.0, 0.001
    for _ in range(n):
        v += dt * (-x - x**3 - 0.1 * v)
        x += dt * v
    return x, v


@loop(lambda n: (n // 10,))
def newton_basins(n):
    total = 0j
    for i in range(n):
        z = cmath.exp(1j * (0.1 + i / n)) * 1.5
        while abs(z**3 - 1) > 1e-6 and abs(z) < 100:
            z -= (z**3 - 1) / (3 * z * z)
        total += z
    return total


@loop(lambda n: (noise(n),))
def sum_of_places(x):
    total = 0
    for i in range(len(x)):
        if x[i] > 0:
            total += i
    return total
