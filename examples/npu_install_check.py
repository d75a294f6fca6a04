"""Check that torch can compute on an NPU, and see what this chip does with an overflow.

usage: python -m minitensor run --device ascend910a examples/npu_install_check.py
"""

import torch
import torch_npu

x = torch.arange(6.0).reshape(2, 3).npu()
print(x + x)

print("chip:", torch.npu.get_device_name())
print("bfloat16:", torch.npu.is_bf16_supported())

too_large = x.new_full([1], 40000, dtype=torch.float16) * 2
print("40000 * 2 in float16:", too_large.item())
print("overflow found:", torch_npu.npu.utils.npu_check_overflow(too_large))
