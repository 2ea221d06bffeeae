"""Pupil labels as CVAT for images 1.1, and back."""

import re
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree import ElementTree as xml

from benchlab.errors import InputError
from benchlab.files import replacing
from benchlab.recording.labels import MAX_LABEL_BYTES, Label
from benchlab.recording.session import Session
from benchlab.study.reading import read_bytes, suggest

ANNOTATIONS = "annotations.xml"
_PIXEL_CENTRE = 0.5  # CVAT counts from the image's corner, and benchlab from the centre of its first pixel
_ROUNDING = 0.0051  # CVAT keeps two decimals
_MAX_ELEMENTS = 300_000
_MAX_DEPTH = 16
_SHAPES = {"pupil": "ellipse", "closed": "tag"}
_IMAGE_NAME = re.compile(r"(?P<session>.+)_frame-(?P<frame>[0-9]{1,9})")


def image_name(session: Session, frame: int) -> str:
    return f"{_session_name(session)}_frame-{frame:06d}.png"


def _session_name(session: Session) -> str:
    return f"{session.subject}_{session.path.stem}"


def write_cvat(path: Path, session: Session, frames: Iterable[int], labels: Iterable[Label]) -> None:
    """Write annotations that list these frames and every labelled one."""
    by_frame: dict[int, list[Label]] = {frame: [] for frame in frames}
    for label in labels:
        by_frame.setdefault(label.frame, []).append(label)
    root = xml.Element("annotations")
    xml.SubElement(root, "version").text = "1.1"
    task = xml.SubElement(xml.SubElement(root, "meta"), "task")
    _add_texts(task, name=_session_name(session), size=str(len(by_frame)), mode="annotation")
    definitions = xml.SubElement(task, "labels")
    for name, shape in _SHAPES.items():
        definition = _add_texts(xml.SubElement(definitions, "label"), name=name, type=shape)
        attributes = xml.SubElement(definition, "attributes")
        for attribute in ("labeller", "method"):
            texts = {
                "name": attribute,
                "mutable": "False",
                "input_type": "text",
                "default_value": "",
                "values": "",
            }
            _add_texts(xml.SubElement(attributes, "attribute"), **texts)
    _, height, width = map(str, session.images.shape)
    for number, frame in enumerate(sorted(by_frame)):
        name = image_name(session, frame)
        image = xml.SubElement(root, "image", id=str(number), name=name, width=width, height=height)
        image.extend([_shape(label) for label in by_frame[frame]])
    xml.indent(root)
    with replacing(path) as temporary:
        xml.ElementTree(root).write(temporary, encoding="utf-8", xml_declaration=True)


def _add_texts(parent: xml.Element, /, **texts: str) -> xml.Element:
    for tag, text in texts.items():
        xml.SubElement(parent, tag).text = text
    return parent


def _shape(label: Label) -> xml.Element:
    if ellipse := label.ellipse:
        numbers = {
            "cx": ellipse.cx + _PIXEL_CENTRE,
            "cy": ellipse.cy + _PIXEL_CENTRE,
            "rx": ellipse.major / 2,
            "ry": ellipse.minor / 2,
            "rotation": ellipse.angle_deg % 360,
        }
        texts = {name: repr(round(value, 9)) for name, value in numbers.items()}
        shape = xml.Element(
            "ellipse", {"label": "pupil", "source": "manual", "occluded": "0", **texts}, z_order="0"
        )
    else:
        shape = xml.Element("tag", label="closed", source="manual")
    for name, text in (("labeller", label.labeller), ("method", label.method)):
        xml.SubElement(shape, "attribute", name=name).text = text
    return shape


def read_cvat(path: Path, session: Session, labeller: str | None = None) -> list[Label]:
    """This session's labels in a CVAT export, as XML or ZIP. `labeller` is for shapes that name none."""
    images = _parse(path).findall("image")
    labels: dict[tuple[int, str], Label] = {}
    ours = 0
    for image in images:
        named = _IMAGE_NAME.fullmatch(PureWindowsPath(image.get("name", "")).stem)
        if not named or named["session"] != _session_name(session):
            continue
        ours += 1
        try:
            if (int(image.get("height", "")), int(image.get("width", ""))) != session.images.shape[1:]:
                raise InputError("its size differs from the session's frames. Label the images as exported.")
            for shape in image:
                label = _read_shape(shape, int(named["frame"]), labeller)
                if labels.setdefault((label.frame, label.labeller), label) != label:
                    raise InputError(f"{label.labeller} labels it twice. Keep one.")
        except InputError as error:
            raise InputError(f"{path}: image {image.get('name')}: {error}") from None
        except (KeyError, ValueError) as error:
            raise InputError(
                f"{path}: image {image.get('name')}: a number is missing or wrong ({error})."
            ) from None
    if not ours:
        raise InputError(
            f"{path} has no image named like {image_name(session, 0)}. "
            "Export this session's task from CVAT, in the format 'CVAT for images 1.1'."
        )
    return list(labels.values())


def _read_shape(shape: xml.Element, frame: int, labeller: str | None) -> Label:
    name = shape.get("label", "").strip().casefold()
    if name not in _SHAPES:
        raise InputError(f"unknown label {name[:60]!r}. {suggest(name, _SHAPES)}")
    if shape.tag != _SHAPES[name]:
        raise InputError(f"{name!r} is a {shape.tag[:60]}. Draw it with CVAT's {_SHAPES[name]} tool.")
    texts = {item.get("name"): (item.text or "").strip() for item in shape.findall("attribute")}
    labeller = texts.get("labeller") or labeller
    if not labeller:
        raise InputError("a label names no labeller. Say who made it, with --labeller NAME.")
    ellipse = None
    if name == "pupil":
        cx, cy, rx, ry = (float(shape.attrib[key]) for key in ("cx", "cy", "rx", "ry"))
        numbers = (cx - _PIXEL_CENTRE, cy - _PIXEL_CENTRE, 2 * rx, 2 * ry, float(shape.get("rotation", 0)))
        ellipse = [round(number, 9) for number in numbers]
    method: Any = texts.get("method") or "imported"  # Label checks it
    return Label.of(frame, labeller, ellipse, method)


def same_in_cvat(old: Label, new: Label) -> bool:
    """Whether CVAT's rounding alone could have made `new` from `old`."""
    a, b = old.ellipse, new.ellipse
    if a is None or b is None:
        return a is b
    turn_deg = (a.angle_deg - b.angle_deg + 90) % 180 - 90
    changes = (a.cx - b.cx, a.cy - b.cy, (a.major - b.major) / 2, (a.minor - b.minor) / 2, turn_deg)
    return max(map(abs, changes)) <= _ROUNDING


class _LimitedBuilder(xml.TreeBuilder):
    """Refuses entities, which can multiply without bound, and trees far larger than any real export."""

    _depth = _count = 0

    def doctype(self, *declaration: object) -> None:
        raise xml.ParseError("it declares a DOCTYPE, which CVAT never writes")

    def start(self, tag: str, attributes: dict[str, str], /) -> xml.Element:
        self._depth, self._count = self._depth + 1, self._count + 1
        if self._depth > _MAX_DEPTH or self._count > _MAX_ELEMENTS:
            raise xml.ParseError(f"the limits are {_MAX_ELEMENTS:,} elements, nested {_MAX_DEPTH} deep")
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> xml.Element:
        self._depth -= 1
        return super().end(tag)


def _parse(path: Path) -> xml.Element:
    try:
        if path.suffix.lower() == ".zip" and path.is_file():
            with zipfile.ZipFile(path) as archive, archive.open(ANNOTATIONS) as file:
                content = file.read(MAX_LABEL_BYTES + 1)
            if len(content) > MAX_LABEL_BYTES:
                raise xml.ParseError(f"{ANNOTATIONS} is over the limit of {MAX_LABEL_BYTES >> 20} MB")
        else:
            content = read_bytes(path / ANNOTATIONS if path.is_dir() else path, MAX_LABEL_BYTES)
        return xml.fromstring(content, xml.XMLParser(target=_LimitedBuilder()))
    except (xml.ParseError, zipfile.BadZipFile, zlib.error, LookupError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a CVAT export: {error}. Export it as 'CVAT for images 1.1'."
        ) from None
