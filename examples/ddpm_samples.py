"""Draw CIFAR-10 images from a published diffusion model, in a few steps of the DDIM sampler.

It needs ``pip install diffusers``, and downloads ``google/ddpm-cifar10-32`` once. Every number of
steps starts from the same noise, and is saved as ``ddpm-<steps>-steps.npy``.
"""

import argparse

import numpy as np
import torch
from diffusers import DDIMPipeline
from tqdm import trange

MODEL, REVISION = "google/ddpm-cifar10-32", "267b167dc01f0e4e61923ea244e8b988f84deb80"
BATCH = 25

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("steps", type=int, nargs="+", help="evaluations of the network for each image")
parser.add_argument("--count", type=int, default=2000, help="images for each number of steps")
parser.add_argument("--bfloat16", action="store_true", help="quicker, where the hardware has it")
given = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
pipeline = DDIMPipeline.from_pretrained(MODEL, revision=REVISION, use_safetensors=True).to(device)
pipeline.unet.to(memory_format=torch.channels_last)
pipeline.set_progress_bar_config(disable=True)

for steps in given.steps:
    noise, batches = torch.Generator().manual_seed(0), []
    with torch.autocast(device, torch.bfloat16, enabled=given.bfloat16):
        for _ in trange(0, given.count, BATCH, desc=f"{steps} steps"):
            drawn = pipeline(BATCH, noise, num_inference_steps=steps, output_type="np").images
            batches.append((255 * drawn).round().astype(np.uint8))
    np.save(f"ddpm-{steps}-steps.npy", np.concatenate(batches)[: given.count])
