import io
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from benchmark.data.dataset import open_dataset
from benchmark.data.decode import decode
from benchmark.errors import DataError
from tests.data.pictures import encoded, noted, write

SIDE = 24


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


def dicom(values, interpretation="MONOCHROME2", **elements):
    pydicom = pytest.importorskip("pydicom")
    header, buffer = pydicom.Dataset(), io.BytesIO()
    header.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    header.set_pixel_data(values, interpretation, 12)
    header.update(elements)
    header.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def noise(seed, low, high, dtype, bands=()):
    return np.random.default_rng(seed).uniform(low, high, (SIDE, SIDE, *bands)).astype(dtype)


def opened(folder, make, options=None, ending="tif"):
    """A dataset of 20 files from `make(number)`, and their prepared pixels in that order."""
    names = [f"{'ab'[at % 2]}/{at}.{ending}" for at in range(20)]
    dataset = open_dataset(str(write(folder, {name: make(at) for at, name in enumerate(names)})), options)
    pixels = np.load(dataset.prepared(SIDE, None))[[dataset.names.index(name) for name in names]]
    assert np.array_equal(pixels, [decode(folder / name, SIDE, None, dataset.pixel_format) for name in names])
    return dataset, pixels.astype(int)


@pytest.mark.parametrize(
    ("low", "high", "dtype", "bands", "save"),
    [
        (0, 256, "u2", (), lambda values: encoded(Image.fromarray(values))),
        (0, 4096, "u2", (3,), imagecodecs.png_encode),
        (7900, 8300, ">u2", (), tiff),
        (0, 4096, "u2", (3,), lambda values: tiff(values, compression="lzw")),
        (0, 4096, "u2", (3,), lambda values: tiff(values.transpose(2, 0, 1), photometric="rgb")),
        (-1000, 1000, "i2", (), tiff),
        (0, 0.01, "f4", (3,), lambda values: tiff(values, photometric="rgb")),
        (0, 4096, "u2", (), dicom),
    ],
)
def test_deep_values_span_black_to_white(tmp_path, low, high, dtype, bands, save):
    _, pixels = opened(tmp_path, lambda at: save(noise(at, low, high, dtype, bands)))
    expected = (np.atleast_3d(noise(0, low, high, dtype, bands)).astype(float) - low) * 255 / (high - low)
    assert np.abs(pixels[0] - expected).max() < 4


def test_one_scale_serves_all_images_and_comes_from_train(tmp_path):
    dataset, pixels = opened(tmp_path, lambda at: tiff(noise(at, 0.5, 1, "f4") * (20, 80)[at % 2]))
    assert dataset.pixel_format["range"] == pytest.approx([10, 80], abs=0.5)
    assert pixels[::2].max() < 40 < 100 < pixels[1::2].min()
    for at in range(18):
        split, level = [("train", 20), ("validation", 500), ("test", 900)][at % 3]
        write(tmp_path / "given", {f"{split}/{at % 2}/{at}.tif": tiff(noise(at, 0, level, "f4"))})
    assert open_dataset(str(tmp_path / "given")).pixel_format["range"] == pytest.approx([0, 20], abs=0.5)


@pytest.mark.parametrize(("missing", "rows"), [(-9999, 1), (-3.4e38, 12), (np.nan, 12), (0, 6), (65535, 3)])
def test_no_data_does_not_change_the_scale(tmp_path, missing, rows):
    def make(at):
        values = noise(at, 280, 300, "f4")
        values[:rows, : SIDE if rows > 1 else 1] = missing
        return tiff(np.full((SIDE + at, SIDE), missing, "f4") if at > 14 else values)

    _, pixels = opened(tmp_path, make)
    assert np.abs(pixels[0, 12:, :, 0] - (noise(0, 280, 300, "f4")[12:] - 280) * 12.75).max() < 4


def test_declared_no_data_is_black():
    content = tiff(np.array([[500, 400]] * 2, "u2"), extratags=[(42113, "s", 0, "500")])
    assert decode(content, 2, None, {"range": [0, 510]})[0, :, 0].tolist() == [0, 200]


def test_white_is_zero_at_any_depth(tmp_path):
    def pixels(dtype, factor):
        def make(at):
            return tiff(noise(at, 0, 60, "u1").astype(dtype) * factor, photometric="miniswhite")

        return opened(tmp_path / dtype, make)[1]

    assert np.array_equal(pixels("u1", 1)[0, ..., 0], 255 - noise(0, 0, 60, "u1"))
    assert np.array_equal(pixels("u1", 1), pixels("u2", 257))


def test_dicom_is_rescaled_and_inverted_as_its_header_says():
    values, window = np.array([[0, 4095]] * 2, "u2"), {"range": [-1000, 7190]}
    for interpretation, expected in (("MONOCHROME2", [0, 255]), ("MONOCHROME1", [255, 0])):
        content = dicom(values, interpretation, RescaleSlope=2, RescaleIntercept=-1000)
        assert decode(content, 2, None, window)[0, :, 0].tolist() == expected


def test_dicom_without_its_extra_names_the_extra(tmp_path, monkeypatch):
    content = dicom(noise(0, 0, 4096, "u2"))
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(DataError, match=r"a/0.dcm cannot be read: .*\[dicom\]"):
        opened(tmp_path, lambda _: content, ending="dcm")


@pytest.mark.parametrize("options", [{"planarconfig": "contig"}, {}], ids=["as samples", "as pages"])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_many_bands_need_a_choice(tmp_path, dtype, options):
    def make(at):
        return tiff(noise(at, 0, 256, dtype, (13,)), photometric="minisblack", **options)

    with pytest.raises(DataError, match=r"13 bands.*--bands 4,3,2"):
        opened(tmp_path, make)
    with pytest.raises(DataError, match="no band 14"):
        opened(tmp_path, make, {"bands": [14]})
    dataset, pixels = opened(tmp_path, make, {"bands": [4, 3, 2]})
    assert np.abs(pixels[0] - noise(0, 0, 256, dtype, (13,))[..., [3, 2, 1]]).max() < 3
    other, _ = opened(tmp_path, make, {"bands": [8]})
    assert dataset.test.fingerprint == other.test.fingerprint
    assert dataset.train.fingerprint != other.train.fingerprint


@pytest.mark.parametrize("save", [lambda values: tiff(values, extrasamples=[2]), imagecodecs.png_encode])
def test_a_fourth_band_is_transparency_only_if_it_looks_so(tmp_path, save):
    def tile(at):
        return np.dstack([noise(at, 0, 120, "u1", (3,)), noise(at, 5, 90, "u1") * (at > 3)])

    def cut_out(at):
        return np.dstack([noise(at, 0, 120, "u1", (3,)), np.tri(SIDE, dtype="u1") * 255])

    tiles, pixels = opened(tmp_path / "tiles", lambda at: save(tile(at)))
    assert np.array_equal(pixels, [tile(at)[..., :3] for at in range(20)])
    assert noted(tiles, "fourth band")
    cut_outs, pixels = opened(tmp_path / "cut", lambda at: save(cut_out(at)))
    assert (cut_outs.pixel_format, pixels[0, 0, -1].tolist()) == ({}, [255] * 3)


def test_an_image_that_is_decoded_alone_is_read_rightly_too():
    grey, tile = noise(0, 0, 60, "u1"), noise(0, 5, 120, "u1", (4,))
    eight, sixteen = (tiff(values, photometric="miniswhite") for values in (grey, grey.astype("u2") * 257))
    assert np.array_equal(decode(sixteen, SIDE, None), decode(eight, SIDE, None))
    assert np.array_equal(decode(tiff(tile, extrasamples=[2]), SIDE, None), tile[..., :3])


def test_a_model_with_no_pixel_format_sees_the_nominal_range(tmp_path):
    dataset, _ = opened(tmp_path, lambda at: tiff(noise(at, 0, 4096, "u2", (3,))))
    pixels = np.load(dataset.with_pixel_format({}).prepared(SIDE, None))
    assert np.array_equal(pixels[dataset.names.index("a/0.tif")], noise(0, 0, 4096, "u2", (3,)) >> 8)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.sampled_from(["u2", "i2", "i4", "i8", "f4", "f8"]), st.integers(0, 9999), st.integers(1, 9999))
def test_an_array_decodes_as_its_file_does(dtype, low, width):
    values, pixel_format = noise(low, 0, 20000, dtype), {"range": [low, low + width]}
    pixels = decode(values, SIDE, None, pixel_format)
    assert np.array_equal(pixels, decode(tiff(values), SIDE, None, pixel_format))
    assert np.abs(pixels[..., 0] - ((values.astype(float) - low) * 255 / width).clip(0, 255)).max() < 0.8
