import io
import zipfile

SKILL = (
    "---\nname: refunds\ndescription: Use when a café asks for its money back.\n---\n# Refunds\n\nCheck the order.\n"
)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
