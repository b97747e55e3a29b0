"""StyleGAN2 and the frozen encoder, from the command line."""

from PIL import Image
from typer.testing import CliRunner

from ctlib.cli import app
from ctlib.data import load_images


def test_train_and_sample_with_truncation(tmp_path, monkeypatch):
    def ctlib(line, status=0):
        result = CliRunner().invoke(app, line.split())
        assert result.exit_code == status, (result.output, result.exception)
        return result.output

    monkeypatch.chdir(tmp_path)
    train = "train photos --preset smoke --batch-size 5 -p evaluate_every 0 --out"
    for _ in range(2):
        output = ctlib(f"{train} a --objective stylegan2_debiased_ct --micro-batch 4")
    assert "already" in output
    assert '"stylegan2_debiased_ct"' in (tmp_path / "a/settings.json").read_text()
    spreads = []
    for out, psi in (("all", 1), ("again", 1), ("typical", 0.1)):
        ctlib(f"sample a --out {out} --count 8 --truncation {psi}")
        spreads.append(load_images(out, 32)[:].float().std(dim=0).mean())
    assert spreads[0] == spreads[1] > 2 * spreads[2]
    assert Image.open("all/000000.png").size == (32, 32)
    assert "its own networks" in ctlib(f"{train} b --objective stylegan2 --backbone resnet", 1)
    assert "r1 means nothing to perceptual_ct" in ctlib(f"{train} b -p r1 3", 1)
    assert "choose from 32, 64, 128, 256" in ctlib(f"{train} b --size 1024", 1)
    ctlib(f"{train} b")
    assert "only StyleGAN2" in ctlib("sample b --out c --truncation 0.5", 1)


def test_fetch_fails_without_a_usable_encoder(monkeypatch, tmp_path):
    monkeypatch.setenv("CTLIB_ENCODER", str(tmp_path / "missing"))
    assert CliRunner().invoke(app, ["fetch"]).exit_code == 1
    monkeypatch.delenv("CTLIB_ENCODER")
    monkeypatch.setenv("CTLIB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    for line in ("fetch", "fetch debiased_images --preset smoke -p pretrained True"):
        result = CliRunner().invoke(app, line.split())
        assert result.exit_code == 1 and "CTLIB_ENCODER" in result.output
