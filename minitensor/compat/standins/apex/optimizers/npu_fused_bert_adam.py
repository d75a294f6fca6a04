"""BertAdam's schedules, as functions of the share of training that is done and of the warm-up's."""

import functools

from minitensor.optimizer.methods import bert_factor

from . import NpuFusedBertAdam as NpuFusedBertAdam

SCHEDULES = {
    name: functools.partial(bert_factor, name)
    for name in ("warmup_cosine", "warmup_constant", "warmup_linear", "warmup_poly")
}
warmup_cosine, warmup_constant, warmup_linear, warmup_poly = SCHEDULES.values()
