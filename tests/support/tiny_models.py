"""The real diffusers and transformers classes, tiny and with random weights, saved as a user's folder is."""

import string

import diffusers
import torch
import transformers

_WIDTH = 16


def _clip():
    letters = [*string.ascii_lowercase, ",", "-"]
    words = ["<|startoftext|>", "<|endoftext|>", *letters, *(f"{letter}</w>" for letter in letters)]
    tokenizer = transformers.CLIPTokenizer(
        vocab={word: number for number, word in enumerate(words)}, merges=[], model_max_length=160
    )
    config = transformers.CLIPTextConfig(
        vocab_size=len(words),
        hidden_size=_WIDTH,
        intermediate_size=_WIDTH,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=160,
        bos_token_id=0,
        eos_token_id=1,
        pad_token_id=1,
    )
    return {"tokenizer": tokenizer, "text_encoder": transformers.CLIPTextModel(config)}


def _vae(**options):
    return diffusers.AutoencoderKL(
        block_out_channels=(8,) * 4,
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        norm_num_groups=4,
        latent_channels=4,
        **options,
    )


def save_stable_diffusion(folder, side_px=64):
    torch.manual_seed(0)
    unet = diffusers.UNet2DConditionModel(
        sample_size=side_px // 8,
        in_channels=9,
        block_out_channels=(16, 32),
        layers_per_block=1,
        norm_num_groups=4,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        cross_attention_dim=_WIDTH,
        attention_head_dim=2,
    )
    diffusers.StableDiffusionInpaintPipeline(
        vae=_vae(),
        unet=unet,
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
        **_clip(),
    ).save_pretrained(folder)
    return folder


def save_flux_fill(folder):
    torch.manual_seed(0)
    clip = _clip()
    transformer = diffusers.FluxTransformer2DModel(
        in_channels=2 * 16 + 4 * 64,  # the noise, the masked image, and the mask's 8×8 pixels, in 2×2 patches
        out_channels=16,
        num_layers=1,
        num_single_layers=1,
        attention_head_dim=8,
        num_attention_heads=2,
        joint_attention_dim=_WIDTH,
        pooled_projection_dim=_WIDTH,
        guidance_embeds=True,
        axes_dims_rope=(2, 2, 4),
    )
    t5 = transformers.T5Config(vocab_size=64, d_model=_WIDTH, d_kv=8, d_ff=_WIDTH, num_layers=1, num_heads=2)
    diffusers.FluxFillPipeline(
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(),
        vae=_vae(shift_factor=0.1, use_quant_conv=False, use_post_quant_conv=False),
        text_encoder_2=transformers.T5EncoderModel(t5),
        tokenizer_2=clip["tokenizer"],
        transformer=transformer,
        **clip,
    ).save_pretrained(folder)
    return folder


def save_resnet(folder):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    transformers.ResNetForImageClassification(config).save_pretrained(folder)
    return folder
