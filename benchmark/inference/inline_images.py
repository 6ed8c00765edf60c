"""Pictures inside a page, so that it needs no other file."""

import io
from base64 import b64encode

from PIL import Image

LARGEST_LOSSLESS = 64


def data_url(picture: Image.Image) -> str:
    """Encode a picture as a URL: as PNG if it is small, and otherwise as JPEG."""
    content, kind = io.BytesIO(), "png" if max(picture.size) <= LARGEST_LOSSLESS else "jpeg"
    picture.save(content, kind, quality=85)
    return f"data:image/{kind};base64,{b64encode(content.getvalue()).decode()}"
