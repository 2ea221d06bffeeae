"""An ImageNet ResNet with a linear head that regresses gaze from an eye crop."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from benchlab.compute import default_device, has_fast_bfloat16
from benchlab.errors import InputError, import_extra
from benchlab.files import replacing
from benchlab.progress import Progress, silent

_BATCH, _LEARNING_RATE, _UNIT_DEG = 32, 6e-4, 15.0
_IMAGENET_MEAN, _IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class GazeRegressor(nn.Module):
    def __init__(self, backbone: str) -> None:
        super().__init__()
        transformers = import_extra("transformers", "outpaint")
        transformers.logging.disable_progress_bar()
        try:
            classifier = transformers.ResNetForImageClassification.from_pretrained(
                backbone, use_safetensors=True
            )
        except (OSError, ValueError) as error:
            raise InputError(f"The backbone {backbone} cannot be loaded: {error}") from error
        self.backbone = classifier.resnet
        self.head = nn.Linear(classifier.config.hidden_sizes[-1], 2)
        for weights in self.head.parameters():
            nn.init.zeros_(weights)
        self.to(default_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, crops: Tensor) -> Tensor:
        """(B, 2) degrees from (B, S, S) grey levels."""
        device = self.head.weight.device
        mean, sd = (torch.tensor(values, device=device) for values in (_IMAGENET_MEAN, _IMAGENET_SD))
        images = ((crops.to(device)[..., None] / 255 - mean) / sd).permute(0, 3, 1, 2)
        with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
            features = self.backbone(images).pooler_output
        return _UNIT_DEG * self.head(features.flatten(1).float())

    def fit(
        self,
        crops: NDArray[np.uint8],
        gaze_deg: NDArray[np.float32],
        epochs: int,
        seed: int,
        checkpoint: Path,
        task: str,
        progress: Progress = silent,
    ) -> None:
        """Train with AdamW on the L1 error. The weights are kept after each epoch, and a stopped run resumes.

        Each epoch starts its optimiser afresh, so the weights are the whole state.
        """
        steps = max(len(crops) // _BATCH, 1)
        first = 0
        if checkpoint.exists():
            weights = load_file(checkpoint)
            first = int(weights.pop("epochs"))
            self.load_state_dict(weights)
        self.train()
        for epoch in range(first, epochs):
            optimiser = torch.optim.AdamW(self.parameters(), fused=True)
            order = np.random.default_rng([seed, epoch]).permutation(len(crops))
            for step, batch in enumerate(np.array_split(order, steps)):
                done = epoch * steps + step
                progress(task, done, epochs * steps)
                rate = _LEARNING_RATE * min((step + 1) / 5, 1) * (1 - done / (epochs * steps))
                optimiser.param_groups[0]["lr"] = rate
                predicted_deg = self(torch.from_numpy(crops[batch]))
                (predicted_deg.cpu() - torch.from_numpy(gaze_deg[batch])).abs().mean().backward()
                optimiser.step()
                optimiser.zero_grad()
            weights = {name: value.contiguous() for name, value in self.state_dict().items()}
            with replacing(checkpoint) as temporary:
                save_file(weights | {"epochs": torch.tensor(epoch + 1)}, temporary)
        progress(task, epochs * steps, epochs * steps)

    @torch.no_grad()
    def predict(self, crops: NDArray[np.uint8]) -> NDArray[np.float32]:
        self.eval()
        return torch.cat([self(batch).cpu() for batch in torch.from_numpy(crops).split(2 * _BATCH)]).numpy()
