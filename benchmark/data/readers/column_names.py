"""The names that tables usually give to their columns."""

import re

USUAL_NAMES = {
    "image": (
        "image img path image_path img_path file_path file file_name image_file image_name photo picture "
        "images paths files file_paths file_names fname image_id img_id image_index id_code img_name id"
    ),
    "label": (
        "label labels class class_name category fine_label target species label_name category_name classes "
        "class_label choice diagnosis dx breed tags finding_labels class_id category_id label_id y"
    ),
    "split": "split set subset partition",
    "group": (
        "group group_id patient patient_id subject subject_id scene scene_id participant_id case_id study_id "
        "lesion_id slide_id video_id sequence_id seq_id"
    ),
}
"""The names for each part that a column can play, in order of preference."""


def plain(name: str) -> str:
    """Return a column's name without letter case, spaces and punctuation, which do not count."""
    return re.sub(r"[\W_]+", "", name).casefold()


PLAIN_NAMES = {part: [plain(name) for name in names.split()] for part, names in USUAL_NAMES.items()}
_PARTS = {name: part for part, names in PLAIN_NAMES.items() for name in names}


def usual_part(name: str) -> str | None:
    """Return the part that a column of this name usually plays."""
    return _PARTS.get(plain(name))
