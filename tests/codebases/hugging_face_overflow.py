"""A T5 with the fault of flan-t5-small: one feed-forward layer gives more than float16 holds."""

import torch
import transformers as hf

torch.manual_seed(0)
model = hf.T5ForConditionalGeneration(
    hf.T5Config(vocab_size=16, d_model=32, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0)
)
layer = model.encoder.block[0].layer[1].DenseReluDense
with torch.no_grad():
    layer.wi.weight *= 1000
    layer.wo.weight *= 1000
tokens = torch.tensor([[3, 4, 5]], device="npu")
model.half().to("npu").eval().generate(tokens, max_new_tokens=1)
