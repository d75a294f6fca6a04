"""Corners of the scaler, `decorate`, hooks, flags and the tensor checker. See `__init__.py`."""

import math
import os
import tempfile

# ---------------------------------------------------------------- the scaler


def wrapper_optimizers(k):
    class Forwarding:
        def __init__(self, inner):
            self.inner = inner

        def __getattr__(self, name):
            return getattr(self.inner, name)

    class Bare:
        def __init__(self, inner):
            self._parameter_list, self.step, self.clear_grad = (
                inner._parameter_list,
                inner.step,
                inner.clear_grad,
            )

    results = []
    for wrap in Forwarding, Bare:
        w, scaler = k.weight(), k.amp.GradScaler(init_loss_scaling=8.0)
        optimizer = wrap(k.optim.SGD(0.125, [w]))
        results += [k.train(optimizer, w, grad=grad, scaler=scaler) for grad in (1.0, math.inf, 1.0)]
        results.append(scaler._scale)
    return results


def overridden_step_runs_on_an_overflow(k):
    verdicts = []

    class Counting(k.optim.Momentum):
        def step(self):
            verdicts.append(bool(self._get_auxiliary_var("found_inf")))
            super().step()

    w, scaler = k.weight(), k.amp.GradScaler()
    optimizer = Counting(0.125, parameters=[w])
    weights = [k.train(optimizer, w, grad=grad, scaler=scaler) for grad in (1.0, math.inf)]
    return weights, verdicts, optimizer._get_auxiliary_var("found_inf")


def optimizer_that_is_only_a_step(k):
    class Own(k.optim.Optimizer):
        def step(self):
            for p in self._parameter_list:
                p.set_value(p - p.grad)

    w = k.weight()
    return k.train(Own(0.125, [w]), w, grad=math.inf, scaler=k.amp.GradScaler())


def plain_step_after_a_skipped_one(k):
    w, optimizer, scaler = k.scaled(grad=math.inf)
    scaler.step(optimizer)
    optimizer.clear_grad()
    return k.train(optimizer, w)


def found_inf_set_on_the_optimizer(k):
    w = k.weight()
    (optimizer := k.optim.SGD(0.125, [w]))._set_auxiliary_var("found_inf", True)
    return k.train(optimizer, w, steps=2)


def overridden_unscale(k):
    class Wary(k.amp.GradScaler):
        def _unscale(self, optimizer):
            super()._unscale(optimizer)
            self._found_inf = k.paddle.to_tensor([True])

    class Own(k.amp.GradScaler):
        def _unscale(self, optimizer):
            with k.paddle.no_grad():
                optimizer._parameter_list[0].grad.scale_(0.5)
            self._found_inf = k.paddle.to_tensor([False])

    results = []
    for kind, early in (Wary, False), (Own, False), (Wary, True):
        w, optimizer, scaler = k.scaled(kind(init_loss_scaling=8.0))
        if early:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        results.append([w, scaler._scale])
    return results


def overridden_update(k):
    class Floored(k.amp.GradScaler):
        def _update(self):
            super()._update()
            self._scale = self._scale.clip(min=4.0)

    w, scaler = k.weight(), Floored(init_loss_scaling=8.0)
    k.train(k.optim.SGD(0.125, [w]), w, steps=3, grad=math.inf, scaler=scaler)
    return scaler._scale


def verdict_is_written(k):
    yes, no = (k.paddle.to_tensor([each]) for each in (True, False))
    writes = [
        (1.0, lambda scaler: setattr(scaler, "_found_inf", yes)),
        (1.0, lambda scaler: scaler._found_inf.set_value(yes)),
        (math.nan, lambda scaler: setattr(scaler, "_found_inf", no)),
    ]
    results = []
    for grad, write in writes:
        w, optimizer, scaler = k.scaled(grad=grad)
        scaler.unscale_(optimizer)
        write(scaler)
        scaler.step(optimizer)
        scaler.update()
        results.append([w, scaler._scale, bool(scaler._cache_found_inf)])
    return results


def cached_verdict_is_written(k):
    w, optimizer, scaler = k.scaled()
    scaler.step(optimizer)
    scaler._cache_found_inf = True
    scaler.update()
    return w, scaler._scale


def scale_is_written_in_place(k):
    scaler = k.amp.GradScaler(incr_every_n_steps=1)
    (before := scaler._scale).set_value(k.paddle.to_tensor([4.0]))
    w, optimizer, _ = k.scaled(scaler)
    grad = w.grad.item()
    scaler.step(optimizer)
    scaler.update()
    return grad, w, before, scaler._scale, float(scaler.state_dict()["scale"][0])


def settings_are_read_and_written(k):
    w, scaler = k.weight(), k.amp.GradScaler(init_loss_scaling=8.0)
    optimizer, read = k.optim.SGD(0.125, [w]), [scaler._init_loss_scaling, scaler._use_dynamic_loss_scaling]
    scaler._incr_ratio, scaler._incr_every_n_steps, scaler._incr_count = 4.0, 5, 3
    k.train(optimizer, w, steps=3, scaler=scaler)
    read += [scaler._scale, scaler._incr_count]
    scaler._use_dynamic_loss_scaling = False
    k.train(optimizer, w, grad=math.inf, scaler=scaler)
    read += [scaler._scale, scaler.is_use_dynamic_loss_scaling()]
    scaler._enable = False
    return read, scaler.scale(k.full(1.0))


def interval_lowered_below_the_count(k):
    w, scaler = k.weight(), k.amp.GradScaler(init_loss_scaling=8.0)
    k.train(optimizer := k.optim.SGD(0.125, [w]), w, steps=3, scaler=scaler)
    scaler.set_incr_every_n_steps(2)
    k.train(optimizer, w, steps=3, scaler=scaler)
    return scaler._scale, scaler.state_dict()["incr_count"]


def fixed_scale_updated_before_the_step(k):
    w, optimizer, scaler = k.scaled(k.amp.GradScaler(init_loss_scaling=8.0, use_dynamic_loss_scaling=False))
    scaler.unscale_(optimizer)
    scaler.update()
    scaler.step(optimizer)
    return w


def fixed_scale_with_two_optimizers(k):
    scaler = k.amp.GradScaler(init_loss_scaling=8.0, use_dynamic_loss_scaling=False)
    weights, optimizers, _ = zip(k.scaled(scaler), k.scaled(scaler), strict=True)
    for call in scaler.unscale_, scaler.step:
        for optimizer in optimizers:
            call(optimizer)
    return weights


def update_without_a_step(k):
    _, optimizer, scaler = k.scaled(grad=math.inf)
    scaler.unscale_(optimizer)
    scaler.update()
    return scaler._scale


def scaler_minimize_on_an_overflow(k):
    w, optimizer, scaler = k.scaled(grad=math.inf)
    ops, pairs = scaler.minimize(optimizer, k.full(0.0))
    return w, len(ops), len(pairs), scaler._scale


def scaler_minimize_with_groups(k):
    w, _, scaler = k.scaled()
    scaler.minimize(k.optim.SGD(0.125, [{"params": [w]}]), k.full(0.0))
    return w


# ---------------------------------------------------------------- decorate


def layer_opts_out(k):
    model = k.nn.Sequential(k.layer(), k.nn.Sequential(k.layer()))
    model[0]._cast_to_low_precision = model[1]._cast_to_low_precision = False
    return [each.dtype for each in k.amp.decorate(model, level="O2").parameters()]


def exclusion_lasts(k):
    model = k.nn.Sequential(k.layer(), k.layer())
    k.amp.decorate(model, level="O2", excluded_layers=model[0])
    k.amp.decorate(model, level="O2")
    return [[each.weight.dtype, each._cast_to_low_precision, each._dtype] for each in model]


def weight_tied_to_an_excluded_layer(k):
    model = k.nn.Sequential(k.layer(), k.layer())
    model[1].weight = model[0].weight
    return k.amp.decorate(model, level="O2", excluded_layers=model[0])[0].weight.dtype


def decorated_in_each_dtype(k):
    first, second = (
        k.amp.decorate(k.amp.decorate(k.layer(), level="O2", dtype=a), level="O2", dtype=b)
        for a, b in (("float16", "bfloat16"), ("bfloat16", "float16"))
    )
    return first.weight.dtype, second.weight.dtype


def layer_that_says_it_is_float16(k):
    claims, widened = k.layer(), k.amp.decorate(k.layer(), level="O2")
    claims._dtype = "float16"
    widened.float()
    return [each.weight.dtype for each in k.amp.decorate([claims, widened], level="O2")]


def decorated_after_a_step(k):
    layer = k.layer()
    k.train(optimizer := k.optim.Adam(0.125, parameters=layer.parameters()), layer.weight)
    k.amp.decorate(layer, optimizer, "O2")
    return k.train(optimizer, layer.weight)


def save_dtype_of_a_sublayer(k):
    model = k.amp.decorate(k.nn.Sequential(k.layer()), level="O2", save_dtype="float32")
    return [each.dtype for layer in (model, model[0]) for each in layer.state_dict().values()]


# ---------------------------------------------------------------- hooks


def hooks_run_under_the_auto_cast_of_backward(k):
    w, seen = k.weight(), []
    w.register_hook(lambda grad: seen.append(k.paddle.matmul(grad, grad).dtype))
    with k.amp.auto_cast():
        w.sum().backward()
        loss = w.sum()
    loss.backward()
    return seen


def hook_changes_the_dtype(k):
    (w := k.weight()).register_hook(lambda grad: grad.astype("float16"))
    k.backward(w)
    return w.grad.dtype


def hook_changes_the_place(k):
    (w := k.weight()).register_hook(lambda grad: grad.cpu())
    k.backward(w)
    return w.grad.place


# ---------------------------------------------------------------- flags and the checker


def default_flags(k):
    names = (
        "check_nan_inf",
        "check_nan_inf_level",
        "call_stack_level",
        "allocator_strategy",
        "use_stride_kernel",
    )
    return list(k.paddle.get_flags([f"FLAGS_{name}" for name in names]).values())


def unknown_flag(k):
    return k.paddle.get_flags("FLAGS_check_nan_and_inf")


def flags_follow_the_tools(k):
    names = ["FLAGS_check_nan_inf", "FLAGS_check_nan_inf_level", "FLAGS_low_precision_op_list"]
    k.check(debug_mode=k.debugging.DebugMode.CHECK_NAN_INF)
    with k.debugging.collect_operator_stats():
        during = list(k.paddle.get_flags(names).values())
    k.debugging.disable_tensor_checker()
    return during, list(k.paddle.get_flags(names[::2]).values())


def checker_sees_updates_and_fills(k):
    k.check()
    a, b = k.weight(), k.weight()
    a.grad, b.grad = k.full(3e38), k.full(1e30)  # the second overflows only Adam's mean square
    steps = k.optim.SGD(8.0, [a]).step, k.optim.Adam(parameters=[b]).step
    fills = (lambda: k.full(-math.inf), lambda: k.paddle.full_like(b, math.nan))
    return [*map(k.stops, (*steps, *fills, lambda: k.paddle.to_tensor([math.inf])))]


def _divides(k, **lists):
    k.check(**lists)
    return k.stops(lambda: k.full(1.0) / k.full(0.0))


def checker_lists_an_op(k):
    return _divides(k, checked_op_list=["elementwise_div"])


def checker_lists_a_function(k):
    return _divides(k, checked_op_list=["divide"])


def checker_skips_a_function(k):
    return _divides(k, skipped_op_list=["divide"])


def checker_skips_a_forward_op(k):
    k.check(skipped_op_list=["sqrt"])
    return k.stops(k.paddle.to_tensor([0.0], stop_gradient=False).sqrt().backward)


def checker_keeps_its_lists_at_another_level(k):
    k.check(skipped_op_list=["elementwise_div"], debug_mode=k.debugging.DebugMode.CHECK_NAN_INF)
    k.paddle.set_flags({"FLAGS_check_nan_inf_level": 0})
    return k.stops(lambda: k.full(1.0) / k.full(0.0)), k.stops(k.full(0.0).log)


def checker_writes_to_the_debug_path(k):
    with tempfile.TemporaryDirectory() as folder:
        k.paddle.base.core.set_nan_inf_debug_path(folder)
        k.check(debug_mode=k.debugging.DebugMode.CHECK_NAN_INF)
        k.full(0.0).log()
        k.paddle.base.core.set_nan_inf_debug_path("")
        return [name.split(".")[0] for name in os.listdir(folder)], hasattr(k.amp, "accuracy_compare")


def layer_numerics_in_backward(k):
    class Root(k.nn.Layer):
        @k.debugging.check_layer_numerics
        def forward(self, x):
            return x.sqrt()

    k.paddle.set_device("cpu")
    before, after = Root()((k.weight() * 0).sqrt() + 1), (Root()(k.full(1.0)) - 1) * math.inf
    return k.stops(before.backward), after.stop_gradient, k.stops(Root()(k.full(0.0)).backward)
