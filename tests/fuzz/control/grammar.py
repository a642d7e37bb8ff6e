"""What programs with control flow are made of.

Each theme adds templates for some *kinds* of phrase. In a template,

- ``{kind}`` is a phrase of that kind, and ``{block}`` or ``{loop}`` a few statements;
- ``{=kind}`` is a variable that has a value, and ``{+kind}`` a new one;
- ``{>kind}`` is a phrase that sees the template's new variables, as blocks do;
- ``{@kind}`` is a call of a new helper that returns the kind;
- a digit, as in ``{span1}``, gives the same phrase wherever it recurs.

A template ends at ``;`` or with its line. ``$`` begins another line of the program, and
``$ >`` an indented one.

The kinds ``int`` and ``float`` are Python's, and ``item`` is an array's element. A
``vector`` is as long as ``a``, and a ``ragged`` array has any length. An ``index`` is a
loop's variable, and a ``place`` is an int that usually lies within a vector.
"""

PARAMETERS = {
    "a": "vector",
    "b": "vector",
    "c": "matrix",
    "k": "places",
    "n": "count",
    "m": "count",
    "p": "int",
    "s": "float",
    "one": "state",
    "other": "state",
    "history": "log",
    "totals": "mapping",
    "rng": "generator",
    "kept": "keeper",
    "file": "stream",
}

PREFIXES = {
    "index": "i",
    "int": "u",
    "float": "x",
    "item": "e",
    "flag": "t",
    "complex": "z",
    "optional": "o",
    "vector": "v",
    "matrix": "q",
    "ragged": "g",
    "ints": "l",
    "items": "r",
    "vectors": "y",
    "table": "j",
    "pair": "pair",
    "pairs": "pairs",
    "record": "record",
    "point": "point",
    "square": "square",
    "thunk": "d",
    "fuel": "w",
}
"""Of the names of variables."""

LEAVES = {
    "index": "0; 1; -1",
    "place": "{index}; {index}; {index}; {index} - 1; -1 - {index}; k[{index}]",
    "count": "n; n; m; len(a); len(a); len(a) - 1",
    "int": "{index}; {index}; p; n; 0; 1; 2; 3; -1; 7",
    "float": "s; s; 0.0; 0.5; 1.0; -2.0; 0.25",
    "item": "a[{index}]; b[{index}]; a[{place}]",
    "test": "{item} > 0; {item} < {item}; {int} % 2 == 0; {int} < {count}",
    "flag": "True; False",
    "complex": "0j; 1j; complex(s, 1)",
    "optional": "None",
    "vector": "a; b; a.copy(); b + 1; np.zeros_like(a)",
    "matrix": "c; c.copy()",
    "places": "k",
    "ragged": "a.copy(); b[:2]; a[:0]; b",
    "ints": "[]; [0]; [p, 1]",
    "items": "[]; []; [a[0]]",
    "vectors": "[]; []; [a + 1]",
    "table": "[0] * len(a); [i for i in range(len(a))]",
    "pair": "(0, a[0]); (p, b[-1])",
    "pairs": "[]; [(0, a[0])]",
    "record": "dict(count=0, total=a[0], row=a + 1)",
    "point": "a[:3].copy(); np.zeros(3, a.dtype); b[:3]; a[-3:] + 1",
    "square": "np.eye(3, dtype=a.dtype); c[:3, :3].copy()",
    "thunk": "lambda: p",
    "state": "one; one; other",
    "log": "history",
    "mapping": "totals",
    "generator": "rng",
    "keeper": "kept",
    "stream": "file",
    "range": "range({count})",
    "span": ":{index}; {index}:; :{index} + 1; {index} + 1:",
}
"""Phrases that end the recursion. They also give variables their first values."""

COMMON = {
    "head": """for {+index} in {range}:; for {+index} in {range}:
        for {+index} in {range}:; for _ in range({count}):""",
    "range": """range({count}); range({count}); range(1, {count}); range({index})
        range({index} + 1, {count}); range({count} - 1, -1, -1); range(0, {count}, 2)
        range(3); reversed(range({count}))""",
    "compound": """{head} {loop}; {head} {loop}; {head} {loop}
        if {test}: {block}; if {test}: {block} $ else: {block}""",
    "simple": """{=vector}[{place}] = {item}; {=vector}[{place}] += {item}
        {=item} = {item}; {=item} += {item}; {=int} += {int}; {+item} = {item}""",
    "int": "{int} + {int}; {int} - {int}; {int} * 3; {int} % 5",
    "item": """{=vector}[{place}]; {=vector}[{place}]; {item} + {item}; {item} - {item}
        {item} * {item}; {item} * 2; -{item}""",
    "test": "{item} <= {item}; {item} == {item}; {int} > {int}; {int} != {int}",
}

THEMES = {
    "whiles": {
        "compound": """
            {+fuel1} = 0 $ while {fuel1} < {count} and {test}: $ > {fuel1} += 1 {loop}
            {+index1} = 0 $ while {index1} < {count} - 1: $ > {index1} += 1 {loop}
            {+index1} = {count} $ while {index1}: $ > {index1} //= 2 {loop}
            {+fuel1} = {count} $ while {fuel1} > 0: $ > {fuel1} -= 1 {loop} {otherwise}
            {+fuel1} = 0 $ while True: $ > {fuel1} += 1 $ > if {fuel1} > m: break {loop}
            {+index1} = 0 $ while {index1} < len(a) and {>test}: {index1} += 1
            {+fuel1} = n $ while ({fuel1} := {fuel1} - 1) >= 0: {loop}""",
        "otherwise": "$ else: {block}",
    },
    "jumps": {
        "jump": "break; break; continue",
        "simple": "if {test}: {jump}; if {test}: {jump}; if {test}: {exit}",
        "compound": """{head} {loop} $ > if {>test}: break $ else: {block}
            if {test}: {block} $ > {jump}; if {test}: {block} $ else: {jump}
            if {test}: {block} $ > {exit}""",
    },
    "logic": {
        "test": """{test} and {test}; {test} or {test}; not {test}; {flag}; {item}
            {int}
            {int} < {int} <= {int}; 0 <= {item} < {item}; ({test}) != ({test})
            {int} in (0, 2, 3); 0 <= {int1} < len(a) and a[{int1}] > 0
            ({int}, {int}) < ({int}, {int})""",
        "flag": "bool({test}); not {test}; {int} < {int}; {flag} and {flag}",
        "int": """{int} if {test} else {int}; {int} or {int}; {int} and {int}
            {flag} + 1""",
        "item": """{item} if {test} else {item}; min({item}, {item}); {item} or {item}
            max({item}, {item}, {item})""",
        "simple": "{=flag} = {flag}; {=flag} |= {flag}; {test} and {=vector}.fill(1)",
        "compound": "if {test}: {block} $ elif {test}: {block} $ else: {block}",
    },
    "ints": {
        "int": """{int} * {int}; {int} // {int}; {int} % {int}; {int} // -3; -{int}
            {int} & {int}; {int} | {int}; {int} ^ {int}; ~{int}; {int} >> {index}
            {int} << {index}; abs({int}); min({int}, {int}); max({int}, {int})
            {int} ** 2
            int({item}); int({places}[{place}]); divmod({int}, 7)[1]; {large}
            ({int} * 6364136223846793005 + 1) % 1000003; pow({int}, {index} % 4, 11)
            ({int}).bit_length(); math.gcd({int}, {int}); math.isqrt(abs({int}))""",
        "large": "2**31; 2**53 + 1; 2**62; 2**63 - 1; -2**63",
        "place": "{int} % len(a); min(abs({int}), len(a) - 1); {index} // 2",
        "range": "range({int} % 6); range({places}[{place}], {count})",
        "simple": """{=int} = {int}; {+int} = {int}; {=int} *= {int}; {=int} ^= {int}
            {=int1}, {=int2} = {int2}, {int1} + {int2}; {=vector}[{place}] = {int}
            {=int}, {=int} = divmod({int}, {int}); k[{place}] = {place}""",
    },
    "floats": {
        "float": """{float} + {float}; {float} - {float}; {float} * {float}; -{float}
            {float} / {float}; {float} // {float}; {float} % {float}; {float} * {int}
            {int} / {int}; float({item}); float({int}); abs({float})
            max({float}, {float})
            math.sqrt(abs({float})); math.copysign({float}, {float}); math.inf
            {float} if {test} else {float}; math.fmod({float}, 3)""",
        "int": "int({float}); math.floor({float}); math.ceil({float}); round({float})",
        "test": """{float} < {float}; {float} >= {int}; {float}; math.isnan({float})
            math.isfinite({item}); math.exp({float}) > 1.7; math.sin({item}) < 0.3
            math.log(abs({float}) + 1) > 0.6; {item} > {float}""",
        "simple": """{=float} = {float}; {=float} += {float}; {+float} = {float}
            {=float} *= {float}; {=vector}[{place}] = {float}""",
    },
    "complex": {
        "complex": """{complex} * {complex}; {complex} + {complex}; {complex} - {float}
            complex({float}, {float}); {complex} / {complex}; {complex} * {int}
            ({complex}).conjugate()""",
        "float": "({complex}).real; ({complex}).imag",
        "test": "abs({complex}) > 2.1; {complex} == {complex}; {complex}",
        "simple": """{=complex} = {complex}; {=complex} += {complex}
            {=float} += {float}""",
    },
    "elements": {
        "item": """{item} // {item}; {item} % {item}; {item} + {int}; abs({item})
            {=matrix}[{place}, {place}]; {=matrix}[{place}][{place}]; {item} * {item}
            np.maximum({item}, {item}); np.sign({item}); {item} * ({test})""",
        "place": "{index} + 1; {index} - m; k[{index}] + 1",
        "test": "np.isnan({item}); {item} / {item} > 1; np.sqrt({item}) > 1",
        "simple": """{=matrix}[{place}, {place}] = {item}; {=vector}[{place}] *= {item}
            {=matrix}[{place}, {place}] -= {item}; {=item1}, {=item2} = {item2}, {item1}
            {=vector1}[{place1}], b[{place2}] = b[{place2}], {vector1}[{place1}]""",
    },
    "mixing": {
        "number": "{int}; {float}; {item}; {flag}; {places}[{place}]",
        "item": """{item} * {number}; {number} / {item}; max({item}, {number})
            min(max({item}, 0), 1) * {float}; {float} - max({item}, 0.0) ** 2
            dict([(0, 0.5), (1, s), (2, a[0])]).get({number}, {item})""",
        "int": "(2, 0, 1, 2).index({int} % 3); dict(enumerate((7, n, p)))[{int} % 3]",
        "test": "{number} < {number}; {number} == {number}",
        "simple": """{=int} += {number}; {=float} += {item}; {=item} = {number}
            {=int} = {number} if {test} else {number}; {=float} = min({float}, {number})
            {=vector1} = {vector1} * {number}; {=vector}[{place}] = {number}""",
    },
    "optional": {
        "simple": """{=optional} = {item}; if {=optional1} is None: {optional1} = {item}
            if {=optional1} is None or {item1} < {optional1}: {optional1} = {item1}
            if {=optional1} is not None: {=item} += {optional1}
            if {test}: {=optional} = None""",
        "item": "{item} if {=optional1} is None else {optional1}",
    },
    "iterators": {
        "head": """for {+item} in {vector}:; for {+item} in reversed({=vector}):
            for {+index}, {+item} in enumerate({vector}):; for {+vector} in {=matrix}:
            for {+item}, {+item} in zip({vector}, {vector}[1:]):; for {+index} in k:
            for {+item}, {+item} in zip({vector}, b, strict=True):
            for {+index}, ({+item}, {+index}) in enumerate(zip({vector}, k), -1):
            for {+index}, {+index} in np.ndindex({count}, 2):; for {+int} in (1, -1):
            for {+item} in {=vector}[{span}]:; for {+index} in np.arange({count}):
            for {+index}, {+vector} in enumerate({=matrix}.T):""",
    },
    "comprehensions": {
        "clause": "{range}; {range}; {range} if {>test}",
        "int": """sum({>int} for {+index} in {clause})
            max(({>int} for {+index} in {clause}), default=0)
            len([0 for {+index} in {clause}])
            sum({>int} for {+index} in {range} for {+index} in range(2))""",
        "item": """sum({>item} for {+index} in range(len(a)))
            min({>item} for {+item} in {vector}); max([{>item} for {+item} in b])""",
        "test": """any({>test} for {+index} in {clause})
            all({>test} for {+item} in {vector})""",
        "vector": "np.array([{>item} for {+index} in range(len(a))])",
        "simple": """{=ints} = [{>int} for {+index} in {clause}]; {=vector} = {vector}
            {=int} += {int}""",
    },
    "arrays": {
        "vector": """{vector} + {vector}; {vector} - {item}; {vector} * {item}
            np.where({vector} > 0, {vector}, {item}); np.roll({vector}, 1); {vector}[k]
            {vector}[::-1]; np.maximum({vector}, {vector}); {vector} // {vector}
            {matrix} @ {vector}; {=matrix}[{place}]; {matrix}.max(0); {vector} % 5
            np.full_like(a, {item}); np.sort({vector})""",
        "matrix": "{matrix} - {vector}; np.outer({vector}, {vector}); {matrix} % 3",
        "item": "{vector}.max(); {vector} @ {vector}; {vector}[{place}]",
        "int": "int(({vector} > 0).sum()); int(np.argmax({vector}))",
        "test": "({vector} > {item}).any(); {vector}.sum() > 0; np.all({vector})",
        "simple": """{=vector} = {vector}; {=vector} += {vector}; {+vector} = {vector}
            {=vector}[:] = {vector}; {=vector1}[1:] -= {vector1}[:-1]
            {=vector}[{vector} < 0] = {item}; {=matrix}[{place}] = {vector}
            {=matrix} = {matrix}; {=matrix} -= {matrix}; {=vector}[k] += {item}
            np.add({vector}, {vector}, out={=vector})""",
    },
    "aliases": {
        "simple": """{=vector1}, {=vector2} = {vector2}, {vector1}
            {=vector} = {=vector}
            {=vector1}, {=vector2} = {vector2}, {vector1}; {=vector} += {=vector}
            {=vector1}, {=vector2}, {=vector3} = {vector2}, {vector3}, {vector1}
            {=vector} = {=vector}.copy(); {+vector} = {=vector}[::-1]; {=vector} *= 2
            {+vector} = {=matrix}[:, {place}]; {=vector} = {=matrix}[{place}]
            {=vector} = {=vector} if {test} else {=vector}; {+vector} = np.ones_like(a)
            {=vector} = {=vector} + 1; {=matrix} = {=matrix}.T""",
    },
    "slices": {
        "span": """{index}:{index}; {index1}:{index1} + 3; {index}::2; {index}::-1
            -{index}:; {int}:{int}; :-{index}; {index1} - 1:{index1} + 2; ::{index} + 1
            {place}:{place}:-2""",
        "item": """{=vector}[{span}].sum(); {=vector}[{span1}] @ {=vector}[{span1}]
            {=vector}[{span}].max(initial=0); {=matrix}[{span}, {span}].sum()""",
        "int": "len({=vector}[{span}])",
        "simple": """{=vector}[{span}] = {item}; {=vector}[{span1}] += {vector}[{span1}]
            {=vector}[{span1}] = {=vector}[{span1}][::-1]; {=vector}[{span}] *= 2
            {=matrix}[{place}, {span1}] -= {item} * {=matrix}[{span1}, {place}]
            {=matrix}[{span1}, {span2}] += np.outer(a[{span1}], {vector}[{span2}])
            {=vector}[:len(a) - {index1}] = {=vector}[{index1}:]""",
    },
    "shapes": {
        "ragged": """np.append({ragged}, {item}); {ragged}[1:]; {ragged}[::2]
            {=ragged1}[{ragged1} > {item}]; np.concatenate([{ragged}, {vector}[:2]])
            {=ragged1}[1:] + {ragged1}[:-1]; np.zeros({index} % 4, a.dtype) + {item}
            {vector}[{span}] * 2; {ragged} - {item}; {vector}""",
        "int": "len({ragged}); {=ragged}.size",
        "item": "{ragged}.sum()",
        "head": "for {+item} in {=ragged}:",
        "simple": """{=ragged} = {ragged}; {=ragged} = {ragged}; {=ragged} += {item}
            if len({=ragged1}): {ragged1}[-1] = {item}""",
    },
    "lists": {
        "simple": """{=ints}.append({int}); {=items}.append({item}); {=ints} = []
            {=items}.append({item}); {=vectors}.append({vector} * 2)
            {=items}.insert(0, {item}); {=vectors}.insert(0, {vector} + 1)
            {=vectors}.append({=vector}); if {=ints1}: {=int} += {ints1}.pop()
            if len({=items1}) > 1: {items1}[-1] += {items1}[0]
            while {=items1} and {items1}[-1] < {item}: {items1}.pop()
            if {=vectors1}: {=vector} = {vectors1}[-1] + 1""",
        "int": "len({=items}); sum({=ints}); {=ints1}[-1] if {ints1} else 0",
        "item": "np.array({=items}, a.dtype).sum()",
        "test": "{=ints}; len({=vectors}) < 3; {int} in {=ints}",
        "head": "for {+item} in list({=items}):",
    },
    "containers": {
        "pair": "({int}, {item}); {pair} if {test} else {pair}; max({pair}, {pair})",
        "int": "{=table}[{place}]; {pair}[0]; {=record}['count']; (2, 0, 5)[{int} % 3]",
        "item": "{pair}[1]; {=record}['total']; {=record}['row'][{place}]",
        "simple": """{=table}[{place}] += {int}; {=table}[{place}] = {int}
            {=pair} = {pair}; {=int}, {=item} = {pair}; {=pairs}.append({pair})
            if {=pairs1}: {=int}, {=item} = {pairs1}.pop(); {=table} = {=table}[::-1]
            if {=pairs1}: {=pair} = {pairs1}.pop(0); {=record}['count'] += {int}
            {=record}['total'] = {item}; {=record}['row'] = {vector}
            {=table} = list({=table}); {=table} = {=table}
            {=ints}.extend([{int}, 1])""",
        "head": "for {+int} in {=table}:; for {+int}, {+item} in {=pairs}[:3]:",
    },
    "points": {
        "point": """{point} + {point}; {point} * {item}; {square} @ {point}
            np.array([{item}, {item}, {item}]); {=matrix}[{place}, :3]; {point}[::-1]
            np.where({point} > 0, {point}, -{point}); {square}[{int} % 3]; {point} // 2
            np.cross({point}, {point}); {square}.max(1); np.roll({point}, {index})""",
        "square": """{square} + np.outer({point}, {point}); {square}.T; {square} % 4
            np.stack([{point}, {point}, {point}]); {square} * {point}""",
        "item": "{point}[1]; {point}[{int} % 3]; {point} @ {point}; {point}.max()",
        "test": "({point} < {point}).all()",
        "simple": """{=point} = {point}; {=point} -= {point}; {+point} = {point}
            {=point}[{int} % 3] = {item}; {=square} = {square}; {=square} += {square}
            {=matrix}[{place}, :3] += {point}; {=item}, _, {=item} = {point}
            {=square}[:, {int} % 3] = {point}; {=point1}[:] = {point1}[::-1]""",
    },
    "statements": {
        "compound": """with np.errstate(all='ignore'): {block}
            try: {block} $ finally: {=int} += 1
            try: {block} $ except (IndexError, ZeroDivisionError): {block}
            if ({=int1} := {int}) > 1: {block}
            for {=int} in {range}: {loop}; for {=item} in {vector}: {loop}
            for {+index1} in {range}: $ > {index1} = {index1} // 2 {loop}
            {=int1} = 0 $ def {+thunk1}(): $ > nonlocal {int1} $ > {int1} += {int} $ \
                > return {int1} $ {head} {loop} $ > {=int} += {thunk1}()""",
        "simple": """{=int} = {=int} = {int}; {=int1} = {=vector}[{int1} % 3] = {index}
            {=item}, *_ = {item}, {item}; {=vector}.reshape(-1, 1)[{place}] += 1
            {=matrix}.ravel()[{int} % 7] = {item}; n -= 1
            np.add.at({=vector}, k, 1)""",
    },
    "errors": {
        "simple": """if {rare}: raise ValueError(f'{ {=int} }, { {=item} }')
            assert not {rare}, 'lost'; if {rare}: {=vector}[len(a) + {index}] = 0
            math.sqrt({item} + 2); 1 // ({int} - 5); a[{index} + m]""",
        "rare": "{test} and {test} and {item} > 2; {int} == 8; {item} < -40",
    },
    "helpers": {
        "int": "{@int}; {=thunk}()",
        "item": "{@item}",
        "test": "{@flag}",
        "simple": """{@item}; {=int} += {@int}; {=vector} = {@vector}; {=item} = {@item}
            {+thunk} = lambda: {int}""",
    },
}

OUTSIDE = {
    "stores": {
        "int": "{state}.steps; len(history); totals['count']; {state}.advance({item})",
        "float": "float({state}.time)",
        "item": "{state}.field[{place}]",
        "vector": "{state}.field; totals['row']",
        "test": "{state}.time > 2; 'seen' in totals; one is other",
        "simple": """{state}.steps += {int}; {state}.time += {float}; one = {state}
            {state}.field = {vector}; {state}.field += {vector}; {state}.advance(1)
            {state}.field[{place}] = {item}
            one.field, other.field = other.field, one.field
            {=vector} = {state}.field; history.append({item}); history.append({=vector})
            if history: history.pop(); totals['count'] += {int}; totals['seen'] = {item}
            totals['row'] = {vector}; totals[{int1} % 3] = totals.get({int1} % 3, 0) + 1
            history += [{int}]; totals.pop('seen', None); {state}.time = {item}""",
    },
    "draws": {
        "float": "rng.random(); rng.normal(); rng.uniform(-1, 2); rng.exponential(2.0)",
        "int": "int(rng.integers(5)); int(rng.poisson(3)); int(rng.binomial(9, 0.25))",
        "place": "rng.integers(len(a)); rng.choice(len(a)); rng.integers({index} + 1)",
        "item": "rng.choice({vector})",
        "test": "rng.random() < 0.5; rng.standard_normal() > {item}; {float} > 0.3",
        "vector": """rng.permutation({vector}); {vector} * (rng.random(len(a)) < 0.5)
            rng.integers(4, size=len(a)).astype(a.dtype); rng.choice(a, len(a))
            (4 * rng.standard_normal((2, len(a)))[1] % 4).astype(a.dtype)""",
        "simple": """rng.random(); rng.shuffle({=vector}); {=float} += {float}
            rng.random({index} % 5); {=vector} = {vector}; rng.normal(0, {float})
            rng.integers(9, size=3, dtype=np.int8)
            {=float} = rng.random(dtype='f4')""",
    },
    "calls": {
        "int": "zlib.crc32(({vector} > 0).tobytes()) % 7; len(kept); len(str({int}))",
        "simple": """print({int}, {item}, file=file); print({=vector}, file=file)
            file.write(f'{ {=item} :.2f}'); kept.append({=vector})
            kept.append({vector})
            if kept: kept[-1][{place}] += 1; if kept: {=vector} = kept.popleft()
            struct.pack_into('b', {=vector}, 0, 0); heapq.heappush({=ints}, {int})
            if {=ints1}: {=int} += heapq.heappop({ints1}); {=vector} *= 2""",
    },
}
"""Themes that reach beyond the function, to its caller's objects."""
