"""The fused ops of language models (`paddle.incubate.nn.functional`). Each computes in float32."""

from minitensor.ops.nn.gates import swiglu

__all__ = ["swiglu"]
