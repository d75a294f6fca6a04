"""Lightning's Trainer in each precision that it is given. The last line printed holds the results."""

import json
import sys

import lightning
import torch
from lightning.pytorch.utilities.model_summary import summarize
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self, width):
        super().__init__()
        self.save_hyperparameters()
        self.hidden, self.head = torch.nn.Linear(4, width), torch.nn.Linear(width, 2)
        self.example_input_array = torch.zeros(8, 4)

    def forward(self, x):
        return self.head(self.hidden(x).relu())

    def training_step(self, batch, index):
        logits = self(batch[0])
        self.computed_in = f"{logits.device} {logits.dtype}"
        return torch.nn.functional.cross_entropy(logits, batch[1])

    def validation_step(self, batch, index):
        self.log("loss", self.training_step(batch, index))

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), 0.05)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)]


def fit(precision, epochs, seed, resume=None):
    lightning.seed_everything(seed)
    model = Classifier(16)
    trainer = lightning.Trainer(max_epochs=epochs, precision=precision, devices=1, gradient_clip_val=1)
    trainer.fit(model, LOADER, LOADER, ckpt_path=resume)
    path = trainer.checkpoint_callback.best_model_path
    return path, {
        "computed in": model.computed_in,
        "loss": trainer.callback_metrics["loss"].item(),
        "weights": [weight.tolist() for weight in Classifier.load_from_checkpoint(path).parameters()],
    }


lightning.seed_everything(0)
POINTS = torch.randn(32, 4)
LOADER = DataLoader(TensorDataset(POINTS, (POINTS[:, 0] > 0).long()), 8)
results = {"flops": summarize(Classifier(16)).total_flops}
for precision in sys.argv[1:]:
    halfway, _ = fit(precision, 3, 0)
    results[precision] = fit(precision, 6, 0)[1], fit(precision, 6, 1, halfway)[1]
print("\n" + json.dumps(results))
