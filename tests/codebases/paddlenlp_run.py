"""PaddleNLP's own Trainer on a tiny ERNIE or Llama: train, evaluate, then resume from half way.

Each argument is a run, such as `llama:float16:O2`. The last line printed holds the results.
"""

import json
import sys

import numpy as np
import paddle
from paddlenlp import transformers
from paddlenlp.trainer import Trainer, TrainingArguments

STEPS = 24
SIZES = {"vocab_size": 16, "hidden_size": 32, "intermediate_size": 32, "max_position_embeddings": 16}
SIZES |= {"num_hidden_layers": 1, "num_attention_heads": 2}
COUNTING = [(start + np.arange(9)) % 8 + 3 for start in range(8)]


class Rows(list, paddle.io.Dataset):
    pass


def ernie(dtype):
    """Is the first token odd?"""
    config = transformers.ErnieConfig(hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0, **SIZES)
    model = transformers.ErnieForSequenceClassification(config)
    return model, Rows({"input_ids": row, "labels": row[0] % 2} for row in COUNTING)


def llama(dtype):
    """Which token comes next?"""
    model = transformers.LlamaForCausalLM.from_config(transformers.LlamaConfig(**SIZES), dtype=dtype)
    return model, Rows({"input_ids": row[:-1], "labels": row[1:]} for row in COUNTING)


def train(name, dtype, level, folder, seed, resume=None):
    paddle.seed(seed)
    with paddle.utils.unique_name.guard():  # the optimizer's state goes by the parameters' names
        model, rows = globals()[name](dtype if level == "O2" else "float32")
        arguments = TrainingArguments(
            folder,
            fp16=dtype == "float16",
            bf16=dtype == "bfloat16",
            fp16_opt_level=level,
            scale_loss=2**19,  # too high, so that the first steps are skipped
            max_steps=STEPS,
            save_steps=STEPS // 2,
            logging_steps=1,
            learning_rate=0.02,
            report_to=[],
            disable_tqdm=True,
        )
        trainer = Trainer(model, args=arguments, train_dataset=rows, eval_dataset=rows)
        dtypes = set()
        for layer in model.sublayers():
            if isinstance(layer, paddle.nn.Linear):
                layer.register_forward_post_hook(lambda layer, x, y: dtypes.add(str(y.dtype)))
        trainer.train(resume)
        losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
        result = {"losses": losses, "eval_loss": trainer.evaluate()["eval_loss"], "dtypes": sorted(dtypes)}
    if name == "llama":
        prompt = {"input_ids": [[3, 4]], "attention_mask": [[1, 1]], "position_ids": [[0, 1]]}
        prompt = {key: paddle.to_tensor(value) for key, value in prompt.items()}
        result["generated"] = model.generate(**prompt, max_new_tokens=4)[0].tolist()
    return result


results = {}
for index, run in enumerate(sys.argv[1:]):
    whole = train(*run.split(":"), f"whole{index}", 0)
    results[run] = (
        whole,
        train(*run.split(":"), f"resumed{index}", 1, f"whole{index}/checkpoint-{STEPS // 2}"),
    )
print(json.dumps(results))
