"""What decides a repainted image, and the prompts."""

import random
from typing import Literal

from pydantic import Field

from benchlab.study.record import Record

DEFAULT_MODEL = "stable-diffusion-v1-5/stable-diffusion-inpainting"

_PEOPLE = ("a young woman", "a young man", "a middle-aged woman", "a middle-aged man", "an old person")
_DETAILS = ("natural skin texture", "fine pores and wrinkles", "light freckles")
_LIGHTS = ("soft daylight", "indoor light", "even studio light")


class Model(Record):
    """An inpainting model, by its name on the Hugging Face hub or its folder.

    `trust_code` lets the model run its own Python, as Flex.2 must. `offload` keeps only the part in use on
    the GPU; `eight_bit` implies it.
    """

    name: str = DEFAULT_MODEL
    revision: str | None = None
    variant: str | None = None
    trust_code: bool = False
    eight_bit: bool = False
    offload: bool = False


class Settings(Record):
    """`side_px` is the longest side that is painted at. `keep_all` keeps each first try, seam or not."""

    format_version: Literal[1] = 1
    model: Model = Field(default_factory=Model)
    steps: int = Field(25, ge=1, le=1000)
    side_px: int = Field(512, ge=32, le=2048)
    seed: int = Field(0, ge=0)
    tries: int = Field(3, ge=1, le=100)
    keep_all: bool = False

    def draw(self, name: str, attempt: int, grey: bool) -> tuple[str, int]:
        """The prompt and seed of one try. No other image has a say, so neither have batches or workers."""
        rng = random.Random(f"{self.seed}/{name}/{attempt}")
        kind = "black and white infrared photograph" if grey else "photograph"
        person, detail, light = map(rng.choice, (_PEOPLE, _DETAILS, _LIGHTS))
        return f"close-up {kind} of the face of {person}, {detail}, {light}", rng.getrandbits(32)
