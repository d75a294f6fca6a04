"""Corners of the optimizers. See `__init__.py`."""

import copy

# ---------------------------------------------------------------- groups and weight decay


def _grouped(k, kind, group, own=None, **options):
    w = k.weight(regularizer=own)
    return k.train(getattr(k.optim, kind)(0.125, parameters=[{"params": [w]} | group], **options), w, steps=2)


def decay_of_groups_and_parameters(k):
    return [
        _grouped(k, kind, group, own, weight_decay=decay)
        for kind in ("SGD", "Momentum", "Adagrad")
        for group in ({}, {"weight_decay": None}, {"weight_decay": 0.25}, {"weight_decay": k.L1(0.75)})
        for own in (None, k.L2(2.0))
        for decay in (None, 0.5, k.L1(1.5))
    ]


def own_regularizer_in_adamw_and_lamb_groups(k):
    return [_grouped(k, kind, {}, k.L2(-3.0)) for kind in ("AdamW", "Lamb")]


def own_regularizer_in_momentum(k):
    weights = [k.weight(regularizer=own) for own in (k.L1(0.25), k.L2(2.0), None)]
    return k.train(k.optim.Momentum(0.125, parameters=weights, weight_decay=0.5), *weights, steps=2)


def a_group_overwrites_its_parameters(k):
    w = k.weight(regularizer=k.L2(2.0), learning_rate=3.0)
    k.optim.SGD(0.125, [{"params": [w], "weight_decay": 0.5, "learning_rate": 0.5}])
    return str(w.regularizer), w.optimize_attr["learning_rate"], k.train(k.optim.SGD(0.125, [w]), w)


def regularizer_set_after_grouping(k):
    w = k.weight()
    optimizer = k.optim.SGD(0.125, [{"params": [w]}], weight_decay=0.5)
    w.regularizer = k.L2(2.0)
    return k.train(optimizer, w)


def int_decay_in_a_group(k):
    return _grouped(k, "SGD", {"weight_decay": 0})


def int_decay_in_a_momentum_group(k):
    return _grouped(k, "Momentum", {"weight_decay": 0})


def iterator_in_the_first_group(k):
    w = k.weight()
    return k.train(k.optim.SGD(0.125, [{"params": iter([w])}]), w)


def tensor_as_a_groups_rate(k):
    return _grouped(k, "SGD", {"learning_rate": k.paddle.to_tensor(0.25)})


def _edited(k, kind, edit, **options):
    w = k.weight()
    optimizer = getattr(k.optim, kind)(0.125, parameters=[{"params": [w]}], **options)
    edit(optimizer)
    return k.train(optimizer, w, steps=2)


def group_edits_that_count(k):
    edits = [
        ("AdamW", {"weight_decay": 0.5}),
        ("Adam", {"epsilon": 1.0}),
        ("Momentum", {"momentum": 0.25}),
        ("Momentum", {"regularization_method": "l2_decay", "regularization_coeff": 0.5}),
        ("SGD", {"grad_clip": k.nn.ClipGradByValue(0.5)}),
    ]
    return [_edited(k, kind, lambda o, new=new: o._param_groups[0].update(new)) for kind, new in edits]


def group_edit_of_decay(k):
    return _edited(k, "SGD", lambda o: o._param_groups[0].update(weight_decay=0.5))


def group_edit_of_rate(k):
    return _edited(k, "AdamW", lambda o: o._param_groups[0].update(learning_rate=0.5))


def attribute_write_with_groups(k):
    return _edited(k, "AdamW", lambda o: setattr(o, "_weight_decay", 0.5))


def clip_write_with_groups(k):
    return _edited(k, "SGD", lambda o: setattr(o, "_grad_clip", k.nn.ClipGradByValue(0.5)))


def group_added_later(k):
    a, b = k.weight(), k.weight()
    optimizer = k.optim.AdamW(0.125, parameters=[{"params": [a]}])
    k.train(optimizer, a)
    optimizer._add_param_group({"params": [b], "learning_rate": 2.0})
    return k.train(optimizer, a, b)


def regularizer_of_the_users_own(k):
    class Cubic(k.paddle.regularizer.WeightDecayRegularizer):
        def __call__(self, param, grad, block):
            return 0.5 * param * param * param

        def __str__(self):
            return "Cubic"

    class Doubled(k.L2):
        def __call__(self, param, grad, block):
            return 2 * super().__call__(param, grad, block)

    a, b, c = k.weight(), k.weight(regularizer=Doubled(0.5)), k.weight(regularizer=Cubic())
    return k.train(k.optim.SGD(0.125, [a, b, c], weight_decay=Cubic()), a, b, c, steps=2)


def own_regularizer_with_master_grad(k):
    w, optimizer = k.o2(master_grad=True)
    w.regularizer = k.L2(-3.0)
    return k.train(optimizer, w)


def rescale_grad_with_l1(k):
    w = k.weight()
    return k.train(k.optim.Momentum(0.125, 0.5, [w], weight_decay=k.L1(1.0), rescale_grad=0.25), w)


def function_as_grad_clip(k):
    w = k.weight()
    return k.train(k.optim.SGD(0.125, [w], grad_clip=lambda pairs: pairs), w)


def parameter_listed_twice(k):
    w = k.weight()
    return k.train(k.optim.SGD(0.125, [w, w]), w)


def tensors_as_betas(k):
    w, betas = k.weight(), map(k.paddle.to_tensor, ([0.5], [0.9]))
    return k.train(k.optim.Adam(0.125, *betas, parameters=[w]), w, steps=2)


def minimize_other_parameters(k):
    own, other = k.weight(), k.weight()
    _, pairs = k.optim.SGD(0.125, [own]).minimize(k.backward(own, other), parameters=[other])
    return own, other, len(pairs)


def minimize_with_groups(k):
    w = k.weight()
    k.optim.SGD(0.125, [{"params": [w]}]).minimize(k.backward(w))
    return w


def one_cycle_to_its_last_step(k):
    rates = []
    for strategy in "linear", "cos":
        schedule = k.optim.lr.OneCycleLR(1.0, 10, anneal_strategy=strategy)
        for _ in range(10):
            schedule.step()
        rates.append(schedule())
    return rates


# ---------------------------------------------------------------- private attributes


def attributes_are_read_at_each_step(k):
    k.paddle.set_device("cpu")  # RMSProp's kernel does not run on the plug-in
    writes = [
        ("AdamW", {"_weight_decay": 0.5}),
        ("AdamW", {"_weight_decay": 0.5, "_apply_decay_param_fun": lambda name: False}),
        ("AdamW", {"regularization": k.L2(-3.0)}),
        ("Adam", {"_beta1": 0.5, "_beta2": 0.5, "_epsilon": 0.5}),
        ("SGD", {"regularization": k.L1(0.5)}),
        ("SGD", {"_grad_clip": k.nn.ClipGradByValue(0.5)}),
        ("Momentum", {"_momentum": 0.25, "_use_nesterov": True}),
        ("Momentum", {"_regularization_method": "l2_decay", "_regularization_coeff": 0.5}),
        ("RMSProp", {"_rho": 0.5, "_momentum": 0.5, "_epsilon": 0.5, "_centered": True}),
        ("Adadelta", {"_rho": 0.5, "_epsilon": 0.5}),
        ("Lamb", {"_lamb_weight_decay": 0.0, "always_adapt": True}),
    ]
    results = []
    for kind, attributes in writes:
        w = k.weight()
        optimizer = getattr(k.optim, kind)(0.125, parameters=[w])
        k.train(optimizer, w)
        for name, value in attributes.items():
            setattr(optimizer, name, value)
        results.append(k.train(optimizer, w, grad=2.0))
    return results


def rate_written_after_a_step(k):
    w = k.weight()
    k.train(optimizer := k.optim.SGD(0.125, [w]), w)
    optimizer._learning_rate = 0.5
    return k.train(optimizer, w)


def parameter_lists_replaced(k):
    results = []
    for kind in "SGD", "AdamW":
        for name in "_parameter_list", "_param_groups":
            a, b = k.weight(), k.weight()
            optimizer = getattr(k.optim, kind)(0.125, parameters=[a])
            setattr(optimizer, name, [b])
            results.append(k.train(optimizer, a, b))
    return results


def _with_main_grad(k, kind):
    w = k.weight()
    w.main_grad = k.full(2.0)
    (optimizer := getattr(k.optim, kind)(0.125, parameters=[w])).step()
    optimizer.clear_grad()
    return w, w.main_grad


def main_grad_in_sgd(k):
    return _with_main_grad(k, "SGD"), _with_main_grad(k, "Momentum")


def main_grad_in_adam(k):
    return _with_main_grad(k, "AdamW")


def masters_and_accumulators_are_read(k):
    w, optimizer = k.o2()
    before = len(optimizer._master_weights), len(optimizer._accumulators)
    k.train(optimizer, w)
    master = optimizer._master_weights[w.name]
    kept = [[kind, *each, *each.values()] for kind, each in sorted(optimizer._accumulators.items())]
    return before, master, master.name, master.dtype, kept, optimizer._get_accumulator_master("moment1", w)


def masters_are_written(k):
    w, optimizer = k.o2()
    k.train(optimizer, w)
    optimizer._master_weights[w.name].set_value(k.full(4.0))
    first = k.train(optimizer, w)
    replacement = k.full(8.0)
    replacement.name = optimizer._master_weights[w.name].name
    optimizer._master_weights[w.name] = replacement
    return first, k.train(optimizer, w), replacement


def accumulators_are_written(k):
    w = k.weight()
    k.train(optimizer := k.optim.Momentum(0.125, 0.5, [w]), w)
    optimizer._accumulators["velocity"][w.name].set_value(k.full(4.0))
    first = k.train(optimizer, w)
    optimizer._accumulators["velocity"][w.name] = k.full(-8.0)
    second = k.train(optimizer, w)
    optimizer.state_dict().popitem()[1].set_value(k.full(0.0))
    return first, second, k.train(optimizer, w)


# ---------------------------------------------------------------- subclasses


def subclass_scales_each_rate(k):
    class Layerwise(k.optim.AdamW):
        def _append_optimize_op(self, block, param_and_grad):
            options = param_and_grad[0].optimize_attr
            options["learning_rate"] *= 0.5
            super()._append_optimize_op(block, param_and_grad)
            options["learning_rate"] *= 2

    class Halved(k.optim.SGD):
        def _create_param_lr(self, param_and_grad):
            return super()._create_param_lr(param_and_grad) * 0.5

    a, b = k.weight(), k.weight()
    return k.train(Layerwise(0.125, parameters=[a]), a, steps=2), k.train(Halved(0.125, [b]), b)


def subclass_sees_groups_and_decayed_gradients(k):
    seen = []

    class Watching(k.optim.SGD):
        def _append_optimize_op(self, block, param_and_grad):
            seen.append([param_and_grad["params"][1].item(), param_and_grad["name"]])
            return super()._append_optimize_op(block, param_and_grad)

        def _finish_update(self, block, parameters_and_grads):
            seen.append(len(parameters_and_grads["params"]))

    w = k.weight()
    return k.train(Watching(0.125, [{"params": [w], "name": "body"}], 0.5), w), seen


def _signed(k):
    class Signed(k.optim.Optimizer):
        def __init__(self, learning_rate, parameters):
            super().__init__(learning_rate, parameters, 0.5)
            self._multi_precision, self._master_weights = False, {}

        def _create_accumulators(self, block, parameters):
            for p in parameters:
                if p.name not in self._already_create_accumulator:
                    is_half = self._multi_precision and self._is_dtype_fp16_or_bf16(p.dtype)
                    self._add_accumulator("mean", self._create_master_weight(p) if is_half else p)
                    self._already_create_accumulator.add(p.name)

        def _append_optimize_op(self, block, param_and_grad):
            p, grad = param_and_grad
            mean, weight = self._get_accumulator_master("mean", p), self._master_weights.get(p.name, p)
            mean.set_value(0.5 * mean + grad.astype("float32"))
            weight.set_value(weight - self._create_param_lr(param_and_grad) * mean)
            p.set_value(weight.astype(p.dtype))

    return Signed


def subclass_with_its_own_rule_resumes(k):
    results, saved = [], None
    for _ in range(2):
        with k.paddle.utils.unique_name.guard():
            layer = k.layer()
            optimizer = k.amp.decorate(layer, _signed(k)(0.125, layer.parameters()), "O2")[1]
            if saved:
                layer.weight.set_value(k.full(results[0][0], "float16"))
                optimizer.set_state_dict(saved)
            results.append(k.train(optimizer, layer.weight, steps=2))
            saved = optimizer.state_dict()
    return results, sorted(saved)


def subclass_overrides_the_decay(k):
    class Plain(k.optim.SGD):
        def append_regularization_ops(self, parameters_and_grads, regularization=None):
            return parameters_and_grads

    w = k.weight()
    return k.train(Plain(0.125, [w], 0.5), w)


def step_through_apply_optimize(k):
    w = k.weight()
    k.backward(w)
    pairs = [(w, w._grad_ivar() * 2)]
    k.optim.SGD(0.125, [w], 0.5)._apply_optimize(loss=None, startup_program=None, params_grads=pairs)
    return w


# ---------------------------------------------------------------- checkpoints


def _stepped(k, *weights, **options):
    k.train(optimizer := k.optim.Adam(0.125, parameters=weights, **options), *weights)
    return optimizer


def _saved(optimizer):
    return {key: value.clone() for key, value in optimizer.state_dict().items()}


def keys_follow_the_name_and_the_count(k):
    w = k.weight()
    return [sorted(_stepped(k, w, name=name).state_dict()) for name in (None, None, "body")]


def loading_under_a_name_or_a_later_count(k):
    w = k.weight()
    saved = {key[:-1] + "1": value for key, value in _saved(_stepped(k, w, name="body")).items()}
    (second := k.optim.Adam(0.125, parameters=[w], name="body")).set_state_dict(saved)
    return sorted(second.state_dict()), k.train(second, w, grad=-2.0)


def loading_into_a_second_optimizer(k):
    w = k.weight()
    (second := k.optim.Adam(0.125, parameters=[w])).set_state_dict(_saved(_stepped(k, w)))
    return k.train(second, w)


def loading_nothing_after_a_step(k):
    _stepped(k, k.weight()).set_state_dict({})


def loading_a_part_after_a_step(k):
    a, b = k.weight(), k.weight()
    optimizer = _stepped(k, a, b)
    optimizer.set_state_dict({key: each for key, each in _saved(optimizer).items() if b.name not in key})


def loading_nothing_before_a_step(k):
    w = k.weight()
    (optimizer := k.optim.Adam(0.125, parameters=[w])).set_state_dict({})
    return k.train(optimizer, w)


def loading_more_than_is_needed(k):
    a, b = k.weight(), k.weight()
    optimizer, other = _stepped(k, a), _stepped(k, b)
    optimizer.set_state_dict(_saved(optimizer) | _saved(other))
    return k.train(optimizer, a)


def loading_without_the_masters(k):
    w, optimizer = k.o2()
    k.train(optimizer, w, grad=1e-4)
    saved = copy.copy(optimizer.state_dict())
    del saved["master_weights"]
    optimizer.set_state_dict(saved)
    return (optimizer._master_weights[w.name] - w.astype("float32")) > 0
