import io
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from benchmark.data.dataset import open_dataset
from benchmark.data.decode import UnreadableImage, decode, load
from benchmark.data.decode.limits import MemoryQuota
from benchmark.data.decode.plain import decode_plain
from benchmark.data.files import find_images
from benchmark.errors import DataError
from tests.data.pictures import encoded, scene, scenes, write

pillow_heif.register_heif_opener()

CORNERS = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]], np.uint8)
UPRIGHT = Image.fromarray(CORNERS).resize((96, 64), Image.Resampling.NEAREST)
T = Image.Transpose
STORED_AS = {
    2: T.FLIP_LEFT_RIGHT, 3: T.ROTATE_180, 4: T.FLIP_TOP_BOTTOM, 5: T.TRANSPOSE,
    6: T.ROTATE_90, 7: T.TRANSVERSE, 8: T.ROTATE_270,
}  # fmt: skip


def corners(source):
    return decode(source, 16, None)[2::11, 2::11].astype(int)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_a_turned_photograph_comes_out_upright(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(UPRIGHT.transpose(STORED_AS[orientation]), kind, exif=exif.tobytes())
    assert np.abs(corners(content) - CORNERS).max() < 16
    assert (load(content).width, load(content).height) == (96, 64)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("P", "GIF"), ("RGB", "BMP"), ("RGBA", "WEBP")],
)
def test_colours_survive_every_mode(mode, kind):
    assert np.abs(corners(encoded(UPRIGHT.convert(mode), kind)) - CORNERS).max() < 16


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (np.uint8(100), "PNG"),
        (np.uint8(100), "JPEG"),
        (np.uint16(25700), "PNG"),
        (np.uint16(25700), "TIFF"),
        (np.int32(25700), "TIFF"),
        (np.float32(100 / 255), "TIFF"),
    ],
)
def test_grey_of_any_depth_is_rescaled_not_clipped(value, kind):
    assert (decode(encoded(Image.fromarray(np.full((8, 8), value)), kind), 4, None) == 100).all()


def test_transparency_lies_on_white():
    assert decode(encoded(Image.new("RGBA", (4, 4), (255, 0, 0, 128))), 1, None).tolist() == [
        [[255, 127, 127]]
    ]
    assert (decode(encoded(Image.new("LA", (4, 4), (0, 0))), 2, None) == 255).all()
    assert (decode(encoded(Image.new("P", (4, 4), 0), "GIF", transparency=0), 2, None) == 255).all()


def test_a_crop_takes_the_central_square():
    image = np.zeros((40, 120), np.uint8)
    image[6:34, 46:74] = 200
    assert (decode(image, 10, 0.5) == 200).all()
    assert decode(image, 10, None)[5, 0, 0] == 0


def test_the_id_follows_pixels_except_for_a_jpeg():
    image = scene(1)
    same = [
        encoded(image),
        encoded(image, "BMP"),
        encoded(image, "WEBP", lossless=True),
        np.asarray(image),
        image,
    ]
    assert len({load(source).id for source in same}) == 1
    assert load(encoded(image, "JPEG")).id != load(encoded(image, "JPEG", comment="edited")).id


def test_a_large_jpeg_is_decoded_at_reduced_size():
    content = encoded(scene(1, (1600, 1200)), "JPEG")
    assert load(content, 150).image.size == (200, 150)
    assert load(content, 151).image.size == (400, 300)


def test_the_cache_holds_what_the_decoder_gives(tmp_path):
    files = scenes({"a": 3, "b": 3})
    files["a/large.JPG"] = encoded(scene(20, (1800, 1900)), "JPEG")
    files["a/wrong.png"] = encoded(scene(21, (300, 200)), "JPEG")
    files["b/phone.HEIC"] = encoded(scene(22, (150, 130)), "HEIF")
    files["b/large.png"] = encoded(scene(24, (700, 600)))
    files["b/no extension"] = encoded(scene(23, (70, 90)))
    dataset = open_dataset(str(write(tmp_path, files)))
    assert sum(map(len, dataset.splits.values())) == len(find_images(tmp_path)) == 11
    for size, crop in [(24, None), (250, 0.875)]:
        expected = [decode(tmp_path / image, size, crop) for image in dataset.names]
        assert np.array_equal(np.load(dataset.prepared(size, crop)), expected)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_an_image_past_the_pixel_limit_is_refused_from_its_header(tmp_path, side):
    content = encoded(scene(0))
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    huge = content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    with pytest.raises(DataError, match=r"a/huge.png is too large.*120,000,000"):
        open_dataset(str(write(tmp_path, {**scenes({"a": 5, "b": 5}), "a/huge.png": huge})))


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"]), st.floats(0, 0.9))
def test_a_truncated_file_is_never_a_picture(kind, share):
    content = encoded(scene(3, (200, 150)), kind)
    with pytest.raises(UnreadableImage):
        decode(content[: int(len(content) * share)], 16, None)


def test_an_array_of_the_wrong_kind_is_explained():
    with pytest.raises(DataError, match=r"height × width .* not float64 \(1, 3, 8, 8\)"):
        decode(np.zeros((1, 3, 8, 8)), 8, None)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    st.tuples(st.integers(1, 140), st.integers(1, 140)),
    st.sampled_from(["L", "RGB"]),
    st.sampled_from(["JPEG", "PNG", "WEBP"]),
    st.sampled_from([0, 1, 2]),
)
def test_a_small_file_without_metadata_gives_the_pixels_that_pillow_gives(size, mode, kind, subsampling):
    content = encoded(scene(0, size).convert(mode), kind, subsampling=subsampling, lossless=True)
    assert np.array_equal(decode_plain(content, 141), Image.open(io.BytesIO(content)))


def test_large_images_wait_for_each_other():
    quota, inside, most = MemoryQuota(10), [], []

    def hold(amount):
        with quota.holding(amount):
            inside.append(amount)
            time.sleep(0.002)
            most.append(list(inside))
            inside.remove(amount)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(hold, [4, 50, 4, 4] * 5))
    assert all(held == [50] or sum(held) <= 10 for held in most)
    assert len(most) == 20
