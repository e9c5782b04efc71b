"""The images in a folder, without what systems, cameras and editors leave among them."""

import re
from dataclasses import dataclass
from pathlib import Path

CLUTTER = re.compile(
    r"\..*|~\$.*|.*(zone\.identifier|:com\.\w+\.\w+|:encryptable)|__macosx|__pycache__|@eadir|_ds_store|icon\r"
    r"|(eh)?thumbs\.db|desktop\.ini|license|readme|\$recycle\.bin|system volume information|lost\+found",
    re.IGNORECASE,
)
# Anything else is taken for an image, so that one in an unknown format is named and not dropped.
NOT_IMAGES = re.compile(
    r"\.(txt|md|csv|tsv|json|jsonl|xml|xlsx?|ya?ml|py|ipynb|sh|pdf|docx?|rtf|html?|log|ini|db|url|lnk|cache"
    r"|zip|tar|gz|tgz|7z|rar|aae|xmp|thm|pp3|dop|mov|mp4|avi|pt|pth|ckpt|safetensors)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Listing:
    path: Path
    # Those that hold images, however deep
    folders: list[Listing]
    images: list[Path]
    # Documents, videos and folders without images, here and below
    others: list[Path]

    @classmethod
    def of(cls, folder: Path) -> Listing:
        listing = cls(folder, [], [], [])
        for path in sorted(folder.iterdir(), key=lambda path: (path.name.casefold(), path.name)):
            if CLUTTER.fullmatch(path.name):
                continue
            if not path.is_dir():
                (listing.others if NOT_IMAGES.fullmatch(path.suffix) else listing.images).append(path)
            elif (inner := cls.of(path)).images or inner.folders:
                listing.folders.append(inner)
                listing.others.extend(inner.others)
            else:
                listing.others.append(path)
        return listing

    def all_images(self) -> list[Path]:
        return self.images + [image for folder in self.folders for image in folder.all_images()]
