"""Inpainting models from diffusers, behind one call."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from benchlab.compute import default_device, has_fast_bfloat16
from benchlab.errors import InputError, import_extra
from benchlab.outpainting.settings import DEFAULT_MODEL, Model

_FLEX = "ostris/Flex.2-preview"
_SIDE_MULTIPLE = 16  # Flux needs 16, and Stable Diffusion 8
_TRUSTED_LIBRARIES = (None, "diffusers", "transformers", "stable_diffusion")


class Painter:
    def __init__(self, model: Model) -> None:
        self.pipeline = _load(model)
        self.pipeline.set_progress_bar_config(disable=True)
        # Beyond the size that it was trained at, a model repeats itself, and takes longer to do so.
        cells = getattr(self.pipeline, "default_sample_size", None) or self.pipeline.unet.config.sample_size
        self._native_px = int(np.max(cells)) * self.pipeline.vae_scale_factor
        self._own_code = model.trust_code
        self._embeddings: dict[str, dict[str, torch.Tensor]] = {}

    @torch.no_grad()
    def paint(
        self,
        images: Sequence[NDArray[np.uint8]],
        kept: Sequence[NDArray[np.bool_]],
        prompts: Sequence[str],
        seeds: Sequence[int],
        steps: int,
        side_px: int,
    ) -> list[NDArray[np.uint8]]:
        """RGB paintings of images of one shape, at most `side_px` long. Kept pixels change too."""
        scale = min(min(side_px, self._native_px) / max(kept[0].shape), 1)
        height, width = (max(round(n * scale / _SIDE_MULTIPLE), 1) * _SIDE_MULTIPLE for n in kept[0].shape)

        def shrunk(pixels: NDArray[np.uint8]) -> NDArray[Any]:
            return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)

        shown = [Image.fromarray(shrunk(image)).convert("RGB") for image in images]
        # White is repainted. A pixel with any background in it counts as background.
        masks = [
            Image.fromarray(shrunk(mask.view(np.uint8) * np.uint8(255)) < 255).convert("L") for mask in kept
        ]
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        common = {"height": height, "width": width, "num_inference_steps": steps}
        if self._own_code:  # Flex.2 names its inputs otherwise, and takes one image a call
            paintings = [
                self.pipeline(prompt=p, inpaint_image=i, inpaint_mask=m, generator=g, **common).images[0]
                for p, i, m, g in zip(prompts, shown, masks, generators, strict=True)
            ]
        else:
            encoded = [self._encode(prompt) for prompt in prompts]
            stacked = {name: torch.cat([one[name] for one in encoded]) for name in encoded[0]}
            paintings = self.pipeline(
                image=shown, mask_image=masks, strength=1.0, generator=generators, **stacked, **common
            ).images
        return [np.asarray(painting) for painting in paintings]

    def _encode(self, prompt: str) -> dict[str, torch.Tensor]:
        if prompt not in self._embeddings:
            options: dict[str, Any] = {"device": self.pipeline._execution_device, "num_images_per_prompt": 1}
            if type(self.pipeline).__name__.startswith("Flux"):
                names = ["prompt_embeds", "pooled_prompt_embeds"]
            else:  # Stable Diffusion gives the first two, and its XL form all four
                options["do_classifier_free_guidance"] = True
                names = [
                    f"{sign}{kind}prompt_embeds" for kind in ("", "pooled_") for sign in ("", "negative_")
                ]
            encoded = self.pipeline.encode_prompt(prompt, **options)
            self._embeddings[prompt] = dict(zip(names, encoded, strict=False))
        return self._embeddings[prompt]


@lru_cache(maxsize=1)
def painter_for(model: Model) -> Painter:
    """A worker loads its model once."""
    return Painter(model)


def _load(model: Model) -> Any:
    device = default_device()
    if model.trust_code and not (
        Path(model.name).is_dir() or re.fullmatch("[0-9a-f]{40}", model.revision or "")
    ):
        raise InputError(
            "--trust-code needs --revision with the full hash of a commit whose code you have read."
        )
    if model.eight_bit and device.type != "cuda":
        raise InputError("--eight-bit needs a CUDA GPU, and there is none.")
    needs_consent = InputError(
        f"{model.name} runs Python code of its own. Read it, then add --trust-code and --revision HASH."
    )
    if model.name.casefold() == _FLEX.casefold() and not model.trust_code:
        raise needs_consent

    import_extra("transformers", "outpaint").logging.set_verbosity_error()  # it advertises torchvision
    diffusers = import_extra("diffusers", "outpaint")
    try:
        index = diffusers.DiffusionPipeline.load_config(model.name, revision=model.revision)
        class_name = str(index.get("_class_name"))
        libraries = [value[0] for key, value in index.items() if isinstance(value, list) and key[0] != "_"]
        known = hasattr(diffusers, class_name) and all(name in _TRUSTED_LIBRARIES for name in libraries)
        if not (known or model.trust_code):
            raise needs_consent

        flux = "transformer" in index
        half = torch.bfloat16 if flux and has_fast_bfloat16(device) else torch.float16
        options = {
            "revision": model.revision,
            # The default model has safetensors files only in this variant.
            "variant": model.variant or ("fp16" if model.name == DEFAULT_MODEL else None),
            "use_safetensors": True,  # the other format is a pickle, which can run code
            "dtype": half if device.type == "cuda" else torch.float32,
        }
        if model.trust_code:
            options |= {
                "custom_pipeline": model.name,
                "custom_revision": model.revision,
                "trust_remote_code": True,
            }
        if model.eight_bit:
            import_extra("bitsandbytes", "outpaint-gpu")
            options["quantization_config"] = diffusers.PipelineQuantizationConfig(
                quant_backend="bitsandbytes_8bit",
                quant_kwargs={"load_in_8bit": True},
                components_to_quantize=["transformer", "text_encoder_2"] if flux else ["unet"],
            )
        # The automatic class does not know Flux Fill.
        by_name = model.trust_code or class_name == "FluxFillPipeline"
        loader = diffusers.DiffusionPipeline if by_name else diffusers.AutoPipelineForInpainting
        pipeline = loader.from_pretrained(model.name, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"The inpainting model {model.name} cannot be loaded: {error}") from error
    if device.type == "cuda" and (model.offload or model.eight_bit):
        pipeline.enable_model_cpu_offload()
        return pipeline
    return pipeline.to(device)
