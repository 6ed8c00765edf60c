"""Awkward names, and reading what a report says."""

import html
import re
from xml.etree import ElementTree

from benchmark.leaderboard.board import load_board

MARKUP = "../<b id=x>$\\bad{$ 猫\x07"
SHOWN = MARKUP.replace("\x07", "\\x07")
LONG = "probe:vit_small_patch14_dinov2.lvd142m"


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


def words(path):
    """The text of a page, without its tags."""
    page = path.read_text("utf-8").replace("<wbr>", "")
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def only_row(folder):
    (table,) = load_board([folder]).tables
    (row,) = table.rows
    return row
