"""The dtypes that recurrent cells give under AMP. Run as a module, it prints real Paddle's."""

import itertools
import json


def flattened(value):
    return [x for each in value for x in flattened(each)] if isinstance(value, list | tuple) else [value]


def dtypes(paddle):
    found = {}
    cells, levels = ["SimpleRNNCell", "LSTMCell", "GRUCell"], ["O1", "O2"]
    for name, level, dtype, given in itertools.product(cells, levels, ["float16", "float32"], [False, True]):
        cell = paddle.amp.decorate(getattr(paddle.nn, name)(3, 4), level=level)
        x, h = paddle.ones([2, 3], dtype), paddle.ones([2, 4], dtype)
        with paddle.amp.auto_cast(level=level):
            result = cell(x, None if not given else (h, h) if name == "LSTMCell" else h)
        found[f"{name} {level} {dtype} {given}"] = [str(each.dtype) for each in flattened(result)]
    return found


if __name__ == "__main__":
    from oracle.simulated_npu import import_paddle

    print(json.dumps(dtypes(import_paddle())))
