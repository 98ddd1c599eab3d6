import stat
import zipfile

import pytest

from app.core.errors import DeputizeError
from app.runs.skill_format import read_upload
from tests.runs.features.skills.helpers import SKILL, zipped


@pytest.mark.parametrize(
    "raw",
    [
        SKILL.encode(),
        SKILL.replace("\n", "\r\n").encode("utf-8-sig"),
        SKILL.replace("\n", "\r").encode(),
        SKILL.encode("utf-16"),
        SKILL.encode("cp1252"),
        SKILL.replace(": ", ":\xa0").encode(),
        ("\n" + SKILL.replace("---\n", "--- \n")).encode(),
        SKILL.replace("refunds", "Refunds # ours").encode(),
        SKILL.replace("description: Use when", "metadata:\n  version: 1.0\ndescription: >-\n  Use\n  when").encode(),
        SKILL.replace("Use when", "\n  Use\n  when").encode(),
    ],
)
def test_a_skill_reads_the_same_however_it_was_saved(raw):
    skill = read_upload(raw)
    assert (skill.name, skill.description) == ("refunds", "Use when a café asks for its money back.")
    assert skill.body == "# Refunds\n\nCheck the order."


@pytest.mark.parametrize("description", ["Use when: it breaks", "Fixes bug #12 and more", "[Beta] yes", "*Always*"])
def test_a_description_that_yaml_would_trip_on_is_kept_whole(description):
    assert read_upload(f"---\nname: a\ndescription: {description}\n---".encode()).description == description


@pytest.mark.parametrize("top", ["", "./", "refunds/", "repo-main/skills/refunds/", "refunds\\"])
def test_a_zipped_folder_keeps_its_files_and_drops_the_litter(top):
    link = zipfile.ZipInfo(f"{top}link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    litter = [
        f"{top}.DS_Store",
        f"{top}.env",
        f"{top}Icon\r",
        f"{top}.git/config",
        f"__MACOSX/{top}._SKILL.md",
        f"{top}docs/",
        link,
    ]
    files = {f"{top}skill.md": SKILL, f"{top}docs/règles.md": "x", f"{top}docs/example/SKILL.md": "y"}
    skill = read_upload(zipped(files | dict.fromkeys(litter, "")))
    assert sorted(skill.files) == ["SKILL.md", "docs/example/SKILL.md", "docs/règles.md"]


def test_a_skill_without_a_name_takes_its_folders():
    assert read_upload(zipped({"Code Review/SKILL.md": "---\ndescription: Reviews.\n---\n"})).name == "code-review"


BAD_UPLOADS = {
    "must begin with front matter": lambda: b"# Only a title",
    "needs a `description`": lambda: b"---\nname: a\n---\n",
    "needs a `name`": lambda: b"---\ndescription: a\n---\n",
    "not valid YAML": lambda: b'---\nname: "a\n---\n',
    "must be text": lambda: b"---\nname: a\ndescription:\n  - b\n---\n",
    "nests too deeply": lambda: b"---\nx:\n  " + b"- " * 2000 + b"\n---\n",
    "is not text": lambda: b"\x1f\x8b\x08\x00",
    "holds no SKILL.md": lambda: zipped({"README.md": "x"}),
    "several skills": lambda: zipped({"a/SKILL.md": SKILL, "b/SKILL.md": SKILL}),
    "may not hold `..`": lambda: zipped({"SKILL.md": SKILL, "../up.md": "x"}),
    "damaged or incomplete": lambda: zipped({"SKILL.md": SKILL})[:-30],
    "unusual compression": lambda: zipped({"SKILL.md": SKILL}, zipfile.ZIP_BZIP2),
    "bytes, unpacked": lambda: zipped({"SKILL.md": SKILL, "zeros": bytes(17 * 1024 * 1024)}),
    "may have 500 files": lambda: zipped({"SKILL.md": SKILL} | {f"{n}.md": "" for n in range(500)}),
}


@pytest.mark.parametrize("cause", BAD_UPLOADS)
def test_a_bad_upload_is_refused_with_its_cause(cause):
    with pytest.raises(DeputizeError) as caught:
        read_upload(BAD_UPLOADS[cause]())
    assert cause in caught.value.detail
