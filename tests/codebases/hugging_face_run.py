"""transformers, accelerate and timm on whatever device they find. The last line printed holds the results."""

import importlib.metadata
import json

import accelerate
import safetensors.torch
import timm.optim
import torch
import transformers as hf
from hugging_face_models import (
    COUNTING,
    IMAGE_MODELS,
    IMAGES,
    LABELS,
    TEXT_MODELS,
    float32_run,
    prepared_images,
)


def linear_dtypes(model):
    """Fills, as the model runs, with the devices and dtypes of what its linear layers give."""
    found = set()
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(lambda layer, x, y: found.add(f"{y.device} {y.dtype}"))
    return found


def trainer_run(name, folder, seed, resume=None):
    """Each row counts upwards. T5 is given its first two numbers, and is asked for the rest."""
    torch.manual_seed(seed)
    model = TEXT_MODELS[name]()
    pairs = [(row[:2], row[2:]) if name == "t5" else (row, row) for row in COUNTING]
    arguments = hf.TrainingArguments(
        folder,
        fp16=True,
        full_determinism=True,
        max_steps=40,
        save_steps=33,  # in the middle of an epoch
        per_device_train_batch_size=4,
        activation_checkpointing=name == "llama",
        learning_rate=0.02,
        logging_steps=1,
        disable_tqdm=True,
    )
    trainer = hf.Trainer(model, arguments, train_dataset=[{"input_ids": x, "labels": y} for x, y in pairs])
    dtypes = linear_dtypes(model)
    trainer.accelerator.scaler.set_growth_interval(9)  # so that the scale is worth saving
    trainer.train(resume)
    result = {"dtypes": sorted(dtypes), "scale": trainer.accelerator.scaler.get_scale()}
    result["losses"] = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    trainer.save_model()
    weights = safetensors.torch.load_file(f"{folder}/model.safetensors")
    result["weights"] = {key: value.flatten().tolist() for key, value in weights.items()}

    loaded = type(model).from_pretrained(folder, dtype=torch.float16, device_map="npu")
    prompt = COUNTING[:1, :2].to(loaded.device)
    ways = {}, {"num_beams": 2}, {"do_sample": True, "top_p": 0.3}
    result["generated"] = [loaded.generate(prompt, max_new_tokens=4, **way)[0, -4:].tolist() for way in ways]
    return result


def accelerate_run(name):
    """A plain loop, on two kinds of noisy image."""
    torch.manual_seed(0)
    model = IMAGE_MODELS[name]()
    optimizer = timm.optim.create_optimizer_v2(model, "adamw", lr=0.03, weight_decay=0.01)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(IMAGES, LABELS), 4)
    accelerator = accelerate.Accelerator(mixed_precision="fp16", gradient_accumulation_steps=2)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    dtypes, losses = linear_dtypes(model), []
    for _ in range(10):
        for x, y in loader:
            with accelerator.accumulate(model):
                loss = torch.nn.functional.cross_entropy(model(x), y)
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
            losses.append(accelerator.gather(loss.detach()).item())
    return {"losses": losses, "dtypes": sorted(dtypes)}


def loaded_into_empty_layer():
    """How diffusers and peft load weights."""
    with accelerate.init_empty_weights():
        layer = torch.nn.Linear(2, 1, bias=False)
    before = str(layer.weight.device)
    accelerate.utils.set_module_tensor_to_device(layer, "weight", "npu", torch.tensor([[1.0, 2.0]]))
    return before, str(layer.weight.device), layer.weight.tolist(), layer.weight.requires_grad


torch.npu.conv.allow_hf32 = False  # by default, a 910B rounds the operands of a float32 convolution
results = {
    "npu found": [hf.is_torch_npu_available(), accelerate.utils.is_npu_available()],
    "versions": [importlib.metadata.version(name) for name in ("torch", "torch-npu")],
    "empty layer": loaded_into_empty_layer(),
    "images": prepared_images(),
    "float32": {name: float32_run(name, "npu") for name in TEXT_MODELS | IMAGE_MODELS},
}
for name in TEXT_MODELS:
    results[name] = trainer_run(name, name, 0), trainer_run(name, "resumed", 1, f"{name}/checkpoint-33")
for name in IMAGE_MODELS:
    results[name] = accelerate_run(name)
print(json.dumps(results))
