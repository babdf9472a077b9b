import warnings

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from mmmeta import UserError
from mmmeta.datasets.images.decoding import Decoding, range_of, read_image
from mmmeta.utils.errors import SetupWarning

RGB = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)


@pytest.mark.parametrize("grey", [True, False])
@pytest.mark.parametrize(
    ("file", "dtype", "factor"),
    [
        ("a.png", "uint16", 16),
        ("a.png", "uint16", 1),
        ("a.tif", "uint16", 16),
        ("a.tif", "int32", 1000),
        ("a.tif", "float32", 1e-3),
    ],
)
def test_a_deep_image_keeps_its_contrast_by_every_route(file, dtype, factor, grey, tmp_path):
    wanted = np.dstack([RGB[..., 0]] * 3) if grey else RGB
    deep = ((RGB[..., 0] if grey else RGB).astype(float) * factor).astype(dtype)
    cv2.imwrite(file, deep if grey else deep[..., ::-1]) if "png" in file else tifffile.imwrite(
        file, deep, compression="zstd"
    )
    decoding = Decoding(range=range_of([tmp_path / file]))
    assert decoding.range == pytest.approx((0, 255 * factor))
    routes = [
        file,
        deep,
        *([Image.fromarray(deep)] if grey else []),
        *([Image.open(file)] if "png" in file else []),
    ]
    for source in routes:
        assert (read_image(source, decoding)[..., ::-1] == wanted).all()


def test_with_no_range_a_full_image_reads_as_in_opencv_and_a_dim_one_warns():
    cv2.imwrite("full.png", RGB.astype(np.uint16) * 251), cv2.imwrite("dim.png", RGB.astype(np.uint16) * 16)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert (read_image("full.png") == cv2.imread("full.png")).all()
    with pytest.warns(SetupWarning, match="--range"):
        read_image("dim.png")


@given(st.integers(1, 8), st.sampled_from(["a.png", "a.tif"]), st.sampled_from(["RGB", "L", "P", "RGBA"]))
def test_ordinary_images_turn_as_in_pillow(tag, file, mode):
    picture, exif = Image.fromarray(RGB).convert(mode), Image.Exif()
    exif[0x0112] = tag
    picture.save(file, exif=exif)
    picture.info["exif"] = exif.tobytes()
    wanted = np.asarray(ImageOps.exif_transpose(picture).convert("RGB"))
    for source in (file, picture):
        assert np.array_equal(read_image(source)[..., ::-1], wanted)


def test_a_bad_exif_block_is_passed_over():
    Image.fromarray(RGB).save("a.jpg", exif=b"Exif\0\0nonsense"), Image.fromarray(RGB).save("b.jpg")
    assert (read_image("a.jpg") == cv2.imread("b.jpg")).all()


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_bands(planar):
    bands = np.dstack([RGB, 255 - RGB[..., :2]])
    tifffile.imwrite(
        "a.tif",
        bands if planar == "contig" else bands.transpose(2, 0, 1),
        photometric="minisblack",
        planarconfig=planar,
    )
    assert (read_image("a.tif", Decoding(5)) == bands).all() and (read_image("a.tif") == RGB[..., ::-1]).all()
    assert (read_image(RGB, Decoding(1))[..., 0] == cv2.cvtColor(RGB, cv2.COLOR_RGB2GRAY)).all()
    with pytest.raises(UserError, match=r"a.tif.*5 bands.*6"):
        read_image("a.tif", Decoding(6))
