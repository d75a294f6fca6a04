"""Small models of transformers and timm, and a few steps of each in float32.

To record those again, run this file with real torch: python hugging_face_models.py > hugging_face_models.json
"""

import functools
import json

import numpy as np
import timm
import torch
import transformers as hf
from PIL import Image

SIZES = {"vocab_size": 16, "hidden_size": 32, "intermediate_size": 32}
SIZES |= {"num_hidden_layers": 1, "num_attention_heads": 2}
T5_SIZES = {"vocab_size": 16, "d_model": 32, "d_ff": 32, "d_kv": 16, "num_layers": 1, "num_heads": 2}
TEXT_MODELS = {
    "llama": lambda: hf.LlamaForCausalLM(
        hf.LlamaConfig(attention_dropout=0.1, num_key_value_heads=1, **SIZES)
    ),
    "bert": lambda: hf.BertLMHeadModel(hf.BertConfig(is_decoder=True, **SIZES)),
    "t5": lambda: hf.T5ForConditionalGeneration(
        hf.T5Config(decoder_start_token_id=0, dropout_rate=0.01, feed_forward_proj="gated-gelu", **T5_SIZES)
    ),
}
image_model = functools.partial(timm.create_model, num_classes=2)
IMAGE_MODELS = {
    "resnet": lambda: image_model("test_resnet", stem_width=8, channels=(4, 4, 8, 16)),
    "vit": lambda: image_model("test_vit", img_size=32, embed_dim=16, depth=1),
    "convnext": lambda: image_model("test_convnext", dims=(8,) * 4, depths=(1,) * 4, kernel_sizes=3),
}

COUNTING = (torch.arange(8)[:, None] + torch.arange(6)) % 8 + 3
LABELS = torch.arange(8) % 2
NOISE = np.random.RandomState(0).standard_normal((8, 3, 32, 32))
IMAGES = torch.tensor(NOISE).float() + torch.eye(3)[LABELS, :, None, None]


def float32_run(name, device):
    """The losses and gradient norms of three steps, and what is then generated. torch draws nothing."""
    model = (TEXT_MODELS | IMAGE_MODELS)[name]().to(device).train(name in IMAGE_MODELS)
    draw = np.random.RandomState(0).standard_normal
    with torch.no_grad():
        for weight in model.parameters():
            values = draw(weight.shape) / weight[0].numel() ** 0.5
            weight.copy_(torch.tensor(values if weight.ndim > 1 else 0.5 + values / 8))
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    tokens = COUNTING.to(device)
    mask = (tokens != 7).long().index_fill(1, torch.tensor([0, 5], device=device), 1)
    result = {"losses": [], "norms": []}
    for _ in range(3):
        if name in IMAGE_MODELS:
            loss = torch.nn.functional.cross_entropy(model(IMAGES.to(device)), LABELS.to(device))
        else:
            loss = model(input_ids=tokens, attention_mask=mask, labels=tokens).loss
        loss.backward()
        result["losses"].append(loss.item())
        result["norms"].append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item())
        optimizer.step()
        optimizer.zero_grad()
    if name in TEXT_MODELS:
        options = {"max_new_tokens": 4, "num_beams": 2, "no_repeat_ngram_size": 2}
        result["generated"] = model.generate(tokens[:2], attention_mask=mask[:2], **options).tolist()
    return result


def prepared_images():
    """A picture as each library makes it ready. timm's crop for training is made to take all of it."""
    picture = Image.fromarray(np.random.RandomState(0).randint(0, 256, (9, 9, 3), np.uint8))
    whole = {"scale": (1, 1), "ratio": (1, 1), "hflip": 0, "color_jitter": None}
    images = {
        "timm, training": timm.data.create_transform(3, is_training=True, **whole)(picture),
        "timm": timm.data.create_transform(3)(picture),
        "transformers": hf.ConvNextImageProcessor(size={"shortest_edge": 3})(picture).pixel_values[0],
    }
    return {name: image.double().flatten().numpy().round(4).tolist() for name, image in images.items()}


if __name__ == "__main__":
    lines = [f'"{name}": {json.dumps(float32_run(name, "cpu"))}' for name in TEXT_MODELS | IMAGE_MODELS]
    lines.append(f'"images": {json.dumps(prepared_images())}')
    print("{", ",\n".join(lines), "}", sep="\n")
