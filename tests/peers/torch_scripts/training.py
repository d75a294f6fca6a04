"""Print the loss curve of each training script."""

import json

import accumulation
import cnn
import gan
import gpt

print(json.dumps({script.__name__: script.main() for script in (cnn, gpt, gan, accumulation)}))
